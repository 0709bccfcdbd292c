// Keeps the choice of runs, and turns it into the chart's lines, its legend, and the words under it.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const chart = byId("chart");
let shown = { lines: [], quantity: "" }; // what is in view
const plotter = makeChart(byId("panels"), (lines) => readOff((shown.lines = lines), shown.quantity));
const readOff = makeCursor(chart, byId("tip"), byId("ring"), plotter.zoom);
const WARM = [0, 3, 5], COOL = [1, 2, 6, 7]; // of the colours, as in the matrix: for a leak, and for none
const MUCH_LONGER = 20; // beside a run this many times as long, a short one would be a vertical stroke
const styles = new Map(); // the chosen runs, by number; each keeps its colour while others come and go
const hiddenSignals = new Set();

const distinct = (items) => [...new Set(items)];
const chosen = () => [...styles].map(([number, style]) => ({ ...data.runs[number], number, style }));
const drawable = () => chosen().filter((run) => run.plot);
const isOn = (id) => byId(id).checked && !byId(id).parentElement.hidden;

// The parts of a run's name that tell it from the others, and always its build.
function labelOf(run, runs) {
  return run.names.filter((name, i) => i === 1 || runs.some((other) => other.names[i] !== name)).join(" ");
}

// Runs that count in different ways have only time in common.
function axisOf(runs) {
  const [axis, ...others] = distinct(runs.map((run) => run.plot.axis));
  const notes = distinct(runs.map((run) => run.plot.axisNote));
  if (others.length || isOn("timed")) return { quantity: "second", note: "of running" };
  return { quantity: axis, note: notes.length === 1 ? notes[0] : "" };
}

const positions = (plot, axis) => (plot.axis === axis.quantity ? plot.at : plot.seconds);
const lengths = (runs, axis) => runs.map((run) => positions(run.plot, axis).at(-1)).filter(Boolean);

function signalsOf(runs) {
  return distinct(runs.flatMap((run) => run.plot.curves.filter((curve) => curve.isWanted).map((curve) => curve.name)));
}

// The import is taken off only if it can be taken off every run, or the sizes would not be on one scale.
function basisOf(runs) {
  if (isOn("growth")) return { words: "gained in the fitted window", isGrowth: true };
  if (runs.every((run) => run.plot.hasImport)) return { words: "above the bare import", isNet: true };
  return { words: "in total" };
}

function pointsOf(plot, curve, axis, basis) {
  const [first, last] = plot.window || [];
  const points = positions(plot, axis)
    .map((x, i) => ({ x, y: curve.values[i], isFitted: first <= plot.at[i] && plot.at[i] <= last }))
    .filter((point) => point.y !== null && point.x <= axis.end && (point.isFitted || !basis.isGrowth));
  const zero = basis.isGrowth ? points[0]?.y : basis.isNet ? curve.atImport : 0;
  return points.map((point) => ({ ...point, y: point.y - zero }));
}

// In one run alone, each growth has a colour of its own.
function colourFor(run, curve, runs) {
  const number = run.plot.curves.filter((each) => each.isGrowth).indexOf(curve);
  return runs.length === 1 && number >= 0 ? 2 + number : run.style;
}

function draw() {
  const runs = drawable();
  if (!runs.length) return;
  const axis = axisOf(runs), basis = basisOf(runs), signals = signalsOf(runs);
  axis.end = (isOn("shortest") ? Math.min : Math.max)(...lengths(runs, axis));
  if (!Number.isFinite(axis.end)) axis.end = 1;
  const lines = runs
    .flatMap((run) => run.plot.curves.map((curve) => ({
      label: labelOf(run, runs), style: run.style, colour: colourFor(run, curve, runs), name: curve.name, unit: curve.unit,
      panel: curve.isGrowth ? "growth" : curve.unit,
      dash: signals.indexOf(curve.name),
      basis: curve.isGrowth && !basis.isGrowth ? "gained" : curve.unit === "bytes" || basis.isGrowth ? basis.words : "",
      points: pointsOf(run.plot, curve, axis, basis),
    })))
    .filter((line) => line.dash >= 0 && !hiddenSignals.has(line.name) && line.points.length)
    .sort((a, b) => a.dash - b.dash);
  const counted = distinct(lines.filter((line) => line.unit === "count").map((line) => line.name));
  const titles = {
    bytes: (unit) => `${unit} ${basis.words}`,
    growth: (unit) => `${unit} gained by each growth`,
    count: () => (counted.length === 1 ? counted[0] : "count") + (basis.isGrowth ? " gained" : ""),
  };
  shown.quantity = axis.quantity;
  plotter.draw(lines, axis, titles);
  byId("fit").hidden = basis.isGrowth || !lines.some((line) => line.points.some((point) => point.isFitted));
  byId("legend").replaceChildren(...runs.map((run) => {
    const isDrawn = lines.some((line) => line.style === run.style);
    return element("li", {}, swatch(run), labelOf(run, runs) + (isDrawn ? "" : " (no points here)"));
  }));
  const labels = runs.map((run) => labelOf(run, runs));
  chart.setAttribute("aria-label", `${distinct(lines.map((line) => line.name)).join(", ")} of ${labels.join(", ")}`);
}

function signalSwitch(name, dash) {
  const [run, ...others] = drawable(), curve = run.plot.curves.find((each) => each.name === name);
  const colour = others.length ? undefined : colourFor(run, curve, [run]);
  const box = element("input", { type: "checkbox", checked: !hiddenSignals.has(name) });
  box.addEventListener("change", () => {
    hiddenSignals[box.checked ? "delete" : "add"](name);
    draw();
  });
  return element("label", {}, box, swatch({ dash, colour }), name);
}

// Offers only the options that would change this chart.
function offerOptions(runs) {
  const offer = (id, isOffered) => (byId(id).parentElement.hidden = !isOffered);
  const axes = distinct(runs.map((run) => run.plot.axis));
  offer("growth", runs.some((run) => run.plot.window));
  offer("timed", axes.length === 1 && axes[0] !== "second" && runs.every((run) => run.plot.seconds.length));
  const ends = lengths(runs, axisOf(runs));
  offer("shortest", Math.max(...ends) > 1.1 * Math.min(...ends));
  byId("shortest").checked = Math.max(...ends) > MUCH_LONGER * Math.min(...ends);
  byId("signals").replaceChildren(...signalsOf(runs).map(signalSwitch));
}

function describe(run) {
  return element("section", {},
    element("h2", {}, ...(run.plot ? [swatch(run)] : []), run.title),
    ...(run.reason ? [element("p", {}, run.reason)] : []),
    ...run.details.map((detail) => element("p", { className: "quiet" }, detail)),
    ...(run.traceback ? [element("pre", {}, run.traceback)] : []));
}

function show() {
  for (const box of document.querySelectorAll(".slot input")) {
    box.checked = styles.has(Number(box.value));
    box.style.accentColor = box.checked ? colourOf(styles.get(Number(box.value))) : "";
  }
  for (const button of document.querySelectorAll("#comparisons button")) {
    button.setAttribute("aria-pressed", button.value === [...styles.keys()].join());
  }
  const nothing = data.runs.length ? [element("p", { className: "quiet" }, "No cell is chosen.")] : [];
  byId("words").replaceChildren(...(styles.size ? chosen().map(describe) : nothing));
  byId("figure").hidden = drawable().length === 0;
  offerOptions(drawable());
  draw();
}

function add(number) {
  const { leaks } = data.runs[number], taken = [...styles.values()];
  const liked = leaks === null ? [] : leaks ? WARM : COOL;
  styles.set(number, [...liked, ...Array(taken.length + 1).keys()].find((style) => !taken.includes(style)));
}

// Each choice is an entry of the browser's history, so that Back restores the one before.
function remember() {
  history.pushState([...styles], "");
  show();
}

function showOnly(numbers) {
  styles.clear();
  numbers.forEach(add);
  remember();
}

function toggle(number) {
  if (!styles.delete(number)) add(number);
  remember();
}

function restore() {
  if (!history.state) return history.replaceState([...styles], ""); // as after the link to the chart
  styles.clear();
  for (const [number, style] of history.state) if (number in data.runs) styles.set(number, style);
  show();
}

function addCopyButton(code) {
  const button = element("button", { type: "button", className: "copy", ariaLive: "polite" }, "Copy");
  button.addEventListener("click", async () => {
    const isCopied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
    if (!isCopied) getSelection().selectAllChildren(code);
    button.textContent = isCopied || document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  const block = element("div", { className: "code" });
  code.replaceWith(block);
  block.append(code, button);
}

for (const slot of document.querySelectorAll(".slot")) {
  const [box, button] = slot.children;
  const number = Number(box.value), run = data.runs[number];
  box.setAttribute("aria-label", `Compare ${run.title}`);
  box.addEventListener("change", () => toggle(number));
  button.title = run.reason;
  button.addEventListener("click", (event) => {
    if (event.shiftKey || event.ctrlKey || event.metaKey) return toggle(number);
    showOnly([number]);
    // Where the chart is not beside the matrix, go to it, and take the focus along.
    if (byId("detail").offsetLeft > byId("findings").offsetLeft) return;
    byId("detail").focus({ preventScroll: true });
    // uPlot gives the chart its height only after this handler.
    requestAnimationFrame(() => byId(byId("figure").hidden ? "words" : "figure").scrollIntoView({ block: "nearest" }));
  });
}
for (const button of document.querySelectorAll("#comparisons button")) {
  button.addEventListener("click", () => showOnly(button.value.split(",").map(Number)));
}
byId("options").addEventListener("change", draw);
byId("zoom").addEventListener("click", ({ target }) => target.value && plotter.zoom(Number(target.value)));
addEventListener("popstate", restore);
document.querySelectorAll("pre").forEach(addCopyButton);
byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
  draw();
});
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const followSystem = () => (document.documentElement.dataset.theme = prefersDark.matches ? "dark" : "light");
prefersDark.addEventListener("change", () => followSystem() && draw());
followSystem();
data.first.forEach(add);
history.replaceState(history.state ?? [...styles], "");
restore();
document.querySelectorAll(".matrix").forEach(enableArrowKeys);
bringIntoView(document.querySelector(`.slot input[value="${data.first.at(-1)}"]`)?.parentElement);
let drawnWidth = chart.clientWidth;
new ResizeObserver(() => {
  if (chart.clientWidth !== drawnWidth) requestAnimationFrame(draw);
  drawnWidth = chart.clientWidth;
}).observe(chart);
