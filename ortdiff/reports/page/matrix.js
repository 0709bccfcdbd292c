// The arrow keys move between the cells of a matrix, so that Tab need stop at only one of them.
function enableArrowKeys(table) {
  const rows = [...table.rows]
    .map((row) => [...row.querySelectorAll("td")].map((entry) => entry.querySelector(".slot")))
    .filter((slots) => slots.some(Boolean));
  const controls = [...table.querySelectorAll(".slot > *")];

  function stopAt(slot) {
    for (const control of controls) control.tabIndex = control.parentElement === slot ? 0 : -1;
  }

  stopAt((table.querySelector(":checked") || controls[0]).parentElement);
  table.addEventListener("focusin", (event) => event.target.closest(".slot") && stopAt(event.target.parentElement));
  table.addEventListener("keydown", (event) => {
    const slot = event.target.closest(".slot");
    if (!slot || event.altKey || event.ctrlKey || event.metaKey) return;
    const row = rows.find((slots) => slots.includes(slot));
    const across = row.filter(Boolean);
    const down = rows.map((slots) => slots[row.indexOf(slot)]).filter(Boolean);
    const beside = (slots, step) => slots[slots.indexOf(slot) + step] || slot;
    const next = {
      ArrowLeft: beside(across, -1), ArrowRight: beside(across, 1),
      ArrowUp: beside(down, -1), ArrowDown: beside(down, 1), Home: down[0], End: down.at(-1),
    }[event.key];
    if (!next) return;
    event.preventDefault();
    next.querySelector(event.target.tagName).focus();
  });
}
