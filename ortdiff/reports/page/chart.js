// Draws lines in SVG. All the sizes share one scale; counts have a panel of their own, over the same axis.
// Each signal has its own dash and each run its own marker, so that the chart reads in grey too.
const DASHES = ["none", "2 4", "9 4", "10 3 2 3", "5 5", "14 3 2 3 2 3"];
const MARKERS = [
  "M0-5L5 4H-5Z", "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "M-4-4h8v8h-8Z", "M0-5L5 0L0 5L-5 0Z", "M0 5L5-4H-5Z",
];
const COLOURS = 8;
const MARGIN = { left: 62, right: 22, top: 10, between: 22, bottom: 46 };
const MARKER_GAP = 110;

const colourOf = (style) => `var(--run${style % COLOURS})`;

function shape(parent, tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

function marker(parent, style, x, y) {
  const d = MARKERS[style % MARKERS.length];
  shape(parent, "path", { d, fill: colourOf(style), transform: `translate(${x} ${y})` });
}

// A short piece of line for a legend: of a run if it has a `style`, and of a signal if it has a `dash`.
function swatch({ style, dash = 0 }) {
  const svg = shape(new DocumentFragment(), "svg", { class: "swatch", width: 28, height: 12, "aria-hidden": true });
  const stroke = style === undefined ? "currentColor" : colourOf(style);
  shape(svg, "path", { d: "M0 6H28", stroke, "stroke-width": 2, "stroke-dasharray": DASHES[dash % DASHES.length] });
  if (style !== undefined) marker(svg, style, 14, 6);
  return svg;
}

// `across` is {quantity, note, end}; `titles` gives the label of each panel from the name of its unit.
// Returns the lines that have points, each point with its pixels.
function drawChart(svg, lines, across, titles) {
  const width = svg.parentElement.clientWidth;
  const units = [...new Set(lines.map((line) => line.unit))].sort();
  const heights = units.map((_, i) => (i ? 110 : Math.min(330, Math.max(220, width * 0.6))));
  const bottom = heights.reduce((sum, each) => sum + each + MARGIN.between, MARGIN.top - MARGIN.between);
  svg.replaceChildren();
  svg.setAttribute("height", Math.max(bottom, 0) + MARGIN.bottom);
  const x = makeScale(across.quantity, 0, across.end, MARGIN.left, width - MARGIN.right, Math.max(4, width / 110));
  let top = MARGIN.top;
  const drawn = units.flatMap((unit, i) => {
    const panel = drawPanel(svg, lines.filter((line) => line.unit === unit), x, top, heights[i], titles[unit]);
    top += heights[i] + MARGIN.between;
    return panel;
  });
  for (const tick of lines.length ? x.ticks : []) {
    shape(svg, "text", { class: "x-tick", x: x.pixel(tick.value), y: bottom + 18 }, tick.label);
  }
  const title = lines.length ? `${x.unit.name} ${across.note}`.trim() : "Tick a signal to draw it.";
  shape(svg, "text", { class: "x-title", x: (x.from + x.to) / 2, y: Math.max(bottom, 0) + 39 }, title);
  return drawn;
}

function drawPanel(svg, lines, x, top, height, title) {
  const values = lines.flatMap((line) => line.points.map((point) => point.y));
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = values.reduce((a, b) => Math.max(a, b), 0);
  const y = makeScale(lines[0].unit, low, high + (high - low) * 0.04, top + height, top, height / 45);
  const panel = shape(svg, "g", { class: "panel" });
  for (const tick of x.ticks) shape(panel, "path", { class: "grid", d: `M${x.pixel(tick.value)} ${top}v${height}` });
  for (const tick of y.ticks) {
    const level = y.pixel(tick.value);
    shape(panel, "path", { class: tick.value ? "grid" : "grid zero", d: `M${x.from} ${level}H${x.to}` });
    shape(panel, "text", { class: "y-tick", x: x.from - 7, y: level + 4 }, tick.label);
  }
  const transform = `translate(14 ${top + height / 2}) rotate(-90)`;
  shape(panel, "text", { class: "y-title", transform }, title(y.unit.name));
  return lines.map((line) => drawLine(panel, line, x, y));
}

function drawLine(panel, line, x, y) {
  const points = line.points.map((point) => ({ ...point, left: x.pixel(point.x), top: y.pixel(point.y) }));
  const group = shape(panel, "g", { class: "line", "data-name": `${line.label} ${line.name}` });
  const pen = { fill: "none", stroke: colourOf(line.style), "stroke-dasharray": DASHES[line.dash % DASHES.length] };
  const trace = (part, width) => {
    const pixels = part.map((point) => `${point.left.toFixed(1)},${point.top.toFixed(1)}`).join(" ");
    if (part.length > 1) shape(group, "polyline", { ...pen, points: pixels, "stroke-width": width });
  };
  const first = points.findIndex((point) => point.isFitted);
  const last = points.findLastIndex((point) => point.isFitted);
  if (first < 0) {
    trace(points, 1.8);
  } else {
    trace(points.slice(0, first + 1), 1.3);
    trace(points.slice(first, last + 1), 3);
    trace(points.slice(last), 1.3);
  }
  // Markers are staggered, so that a curve which lies under another still shows.
  let next = x.from + ((line.style * 0.382) % 1) * MARKER_GAP + 12;
  for (const point of points) {
    if (point.left < next && point !== points.at(-1)) continue;
    marker(group, line.style, point.left, point.top);
    next += MARKER_GAP * (1 + Math.floor((point.left - next) / MARKER_GAP));
  }
  return { ...line, points };
}
