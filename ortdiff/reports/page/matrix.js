// Scrolls a wide matrix sideways, and no more, until a cell is clear of the column of builds that is pinned.
function bringIntoView(slot) {
  if (!slot) return;
  const frame = slot.closest(".wide"), cell = slot.getBoundingClientRect();
  const pinned = slot.closest("tr").querySelector("th").getBoundingClientRect();
  const left = Math.max(pinned.right, frame.getBoundingClientRect().left) + 6;
  frame.scrollLeft += Math.min(cell.left - left, Math.max(0, cell.right - frame.getBoundingClientRect().right + 6));
}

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
  table.addEventListener("focusin", ({ target }) => {
    stopAt(target.parentElement);
    if (target.matches(":focus-visible")) bringIntoView(target.parentElement);
  });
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
