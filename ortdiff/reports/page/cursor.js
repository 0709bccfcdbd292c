// Reads values off the chart, by pointer or by keyboard. It takes no wheel or swipe, so the page still scrolls.
const MOST_ROWS = 8;
const PAGE_POINTS = 10;

function nearest(items, distance) {
  return items.reduce((best, item) => (distance(item) < distance(best) ? item : best));
}

// Returns a function that takes the lines which have been drawn, and the quantity of their axis.
function makeCursor(chart, tip, ring, zoom) {
  let lines = [], quantity, line, point;
  const pointOf = (each, x) => nearest(each.points, (candidate) => Math.abs(candidate.x - x));

  function hide() {
    ring.hidden = true;
    tip.replaceChildren();
    line = point = undefined;
  }

  // Every figure is a sample. One that was taken at another position says where.
  function row(each) {
    const own = each === line ? point : pointOf(each, point.x);
    const where = own.x === point.x ? "" : ` at ${amount(quantity, own.x)}`;
    const value = `${amount(each.unit, own.y)} ${each.unit === "count" ? each.name : ""}`.trim();
    return element("div", { className: each === line ? "current" : "" }, swatch(each), `${each.label}: ${value}`,
      element("span", { className: "quiet" }, where));
  }

  function show(newLine, newPoint) {
    hide();
    [line, point] = [newLine, newPoint];
    ring.hidden = false;
    ring.style.translate = `${point.left}px ${point.top}px`;
    const others = lines.filter((each) => each !== line && each.name === line.name && each.points.at(-1).x >= point.x);
    const heading = `${[line.name, line.basis].join(" ").trim()}, at ${amount(quantity, point.x)}`;
    tip.append(element("div", { className: "quiet" }, heading), ...[line, ...others].slice(0, MOST_ROWS).map(row));
    const inside = (value, most) => Math.max(0, Math.min(value, most)) + "px";
    const above = point.top - tip.offsetHeight - 14;
    tip.style.left = inside(point.left - tip.offsetWidth / 2, chart.clientWidth - tip.offsetWidth);
    tip.style.top = inside(above < 0 ? point.top + 14 : above, chart.clientHeight - tip.offsetHeight);
  }

  function follow(event) {
    if (!lines.length) return;
    const box = chart.getBoundingClientRect();
    const distance = (each) => Math.hypot(each.left - event.clientX + box.left, each.top - event.clientY + box.top);
    const closest = lines.map((each) => [each, nearest(each.points, distance)]);
    show(...nearest(closest, (pair) => distance(pair[1])));
  }

  const start = () => show(lines[0], lines[0].points.at(-1));

  function press(event) {
    const along = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    const turn = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const factor = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
    if (event.key === "Escape") hide();
    if (factor && !(event.ctrlKey || event.metaKey)) zoom(factor, point?.x);
    if (!(along || turn) || !lines.length || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (!line) start();
    if (turn) {
      const next = lines.at((lines.indexOf(line) + turn) % lines.length);
      show(next, pointOf(next, point.x));
    } else {
      const index = line.points.indexOf(point) + along * (event.shiftKey ? PAGE_POINTS : 1);
      show(line, line.points[Math.max(0, Math.min(index, line.points.length - 1))]);
    }
  }

  chart.addEventListener("pointermove", follow);
  chart.addEventListener("pointerup", follow);
  chart.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && hide());
  chart.addEventListener("pointercancel", hide);
  chart.addEventListener("focus", () => lines.length && !line && start());
  chart.addEventListener("blur", hide);
  chart.addEventListener("keydown", press);
  return (drawn, axis) => {
    hide();
    [lines, quantity] = [drawn, axis];
  };
}
