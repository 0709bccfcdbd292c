// Draws lines with uPlot. Totals, counts and growths each have a panel, over the same axis.
// Each signal has its own dash and each run its own marker, so that the chart reads in grey too.
const DASHES = [[], [2, 4], [9, 4], [10, 3, 2, 3], [5, 5], [14, 3, 2, 3, 2, 3]];
const MARKERS = [
  "M0-5L5 4H-5Z", "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "M-4-4h8v8h-8Z", "M0-5L5 0L0 5L-5 0Z", "M0 5L5-4H-5Z",
];
const COLOURS = 8;
const MARKER_GAP = 110;
const UNITS = {
  bytes: [["bytes", 1, 0], ["KiB", 2 ** 10, 2], ["MiB", 2 ** 20, 2], ["GiB", 2 ** 30, 3]],
  second: [["seconds", 1, 2], ["minutes", 60, 2], ["hours", 3600, 3]],
};
const SMALLEST_FIGURE = 4; // a larger unit is taken once it would show this much

const figure = (value, decimals = 3) => (value || 0).toLocaleString("en-US", { maximumFractionDigits: decimals });
const cssValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
const colourOf = (style) => `var(--run${style % COLOURS})`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// `quantity` is "bytes", "count", or an axis: "iteration", "round" or "second".
function unitFor(quantity, largest) {
  const units = UNITS[quantity] || [[quantity === "count" ? "" : quantity + "s", 1, 0]];
  const [name, size, decimals] = units.findLast((unit) => Math.abs(largest) >= SMALLEST_FIGURE * unit[1]) || units[0];
  return { name, size, decimals };
}

function amount(quantity, value) {
  const unit = unitFor(quantity, value);
  const name = value === 1 ? unit.name.replace(/s$/, "") : unit.name;
  return `${figure(value / unit.size, unit.decimals)} ${name}`.trim();
}

// A short piece of line for a legend: of a run if it has a `style`, and of a signal if it has a `dash`.
function swatch({ style, colour = style, dash = 0 }) {
  const stroke = colour === undefined ? "currentColor" : colourOf(colour);
  const marker = style === undefined ? "" : MARKERS[style % MARKERS.length];
  return element("span", { className: "swatch", innerHTML: `<svg width="28" height="12" aria-hidden="true">
    <path d="M0 6H28" stroke="${stroke}" stroke-width="2" stroke-dasharray="${DASHES[dash % DASHES.length]}"/>
    <path d="${marker}" fill="${stroke}" transform="translate(14 6)"/></svg>` });
}

// Markers are staggered, so that a curve which lies under another still shows.
function drawMarkers(plot, lines) {
  const { ctx, bbox } = plot, ratio = uPlot.pxRatio;
  for (const line of lines) {
    let next = ((line.style * 0.382) % 1) * MARKER_GAP + 12;
    for (const point of line.visible) {
      const { left, top } = point.inPlot;
      if (left < next && point !== line.visible.at(-1)) continue;
      ctx.save();
      ctx.setTransform(ratio, 0, 0, ratio, bbox.left + left * ratio, bbox.top + top * ratio);
      ctx.fillStyle = cssValue(`--run${line.colour % COLOURS}`);
      ctx.fill(new Path2D(MARKERS[line.style % MARKERS.length]));
      ctx.restore();
      next = left + MARKER_GAP;
    }
  }
}

// Returns functions that draw lines in `panels` and that zoom. `onDraw` gets the points that are in view.
function makeChart(panels, onDraw) {
  let plots = [], all = [], whole = 1, xUnit;

  function setRange(min, max) {
    for (const plot of plots.filter(({ scales }) => scales.x.min !== min || scales.x.max !== max)) {
      plot.setScale("x", { min, max });
    }
  }

  function placePoints(plot, lines, yUnit) {
    const { min, max } = plot.scales.x, ratio = uPlot.pxRatio;
    const left = plot.bbox.left / ratio, top = plot.root.offsetTop + plot.bbox.top / ratio;
    for (const line of lines) {
      line.visible = line.points.filter(({ x }) => min <= x / xUnit.size && x / xUnit.size <= max).map((point) => {
        const inPlot = { left: plot.valToPos(point.x / xUnit.size, "x"), top: plot.valToPos(point.y / yUnit.size, "y") };
        return { ...point, inPlot, left: left + inPlot.left, top: top + inPlot.top };
      });
    }
    drawMarkers(plot, lines);
    onDraw(all.filter((line) => line.visible?.length).map((line) => ({ ...line, points: line.visible })));
  }

  function drawPanel(lines, height, title) {
    const yUnit = unitFor(lines[0].unit, Math.max(...lines.flatMap((line) => line.points.map(({ y }) => Math.abs(y)))));
    // A line is drawn once more, thicker, in the window that its verdict was fitted to.
    const strokes = lines.flatMap((line) => [[line, line.points, 1.5], [line, line.points.filter((p) => p.isFitted), 3]]);
    const table = uPlot.join(strokes.map(([, points]) => [points.map(({ x }) => x / xUnit.size), points.map(({ y }) => y / yUnit.size)]));
    const axis = {
      stroke: cssValue("--ink"), grid: { stroke: cssValue("--rule"), width: 1 }, ticks: { show: false },
      values: (_, ticks) => ticks.map((tick) => figure(tick, 6)),
    };
    panels.append(element("div", { className: "y-title" }, title(yUnit.name)));
    return new uPlot({
      width: panels.clientWidth, height, padding: [8, 22, 0, 0], legend: { show: false },
      cursor: { x: false, y: false, points: { show: false }, bind: { dblclick: () => () => setRange(0, whole) } },
      scales: {
        x: { time: false, min: 0, max: whole },
        y: { range: ({ scales: { x } }, low, high) => x.min > 0 || x.max < whole
          ? uPlot.rangeNum(low ?? 0, high ?? 1, 0.1, true)
          : [Math.min(0, low), Math.max(0, high) * 1.04 || 1] },
      },
      axes: [{ ...axis, size: 26, space: 80 }, { ...axis, size: 62 }],
      series: [{}, ...strokes.map(([line, , width]) => ({
        width, stroke: cssValue(`--run${line.colour % COLOURS}`), spanGaps: true, points: { show: false },
        dash: DASHES[line.dash % DASHES.length].map((length) => length * uPlot.pxRatio),
      }))],
      hooks: {
        draw: [(plot) => placePoints(plot, lines, yUnit)],
        setScale: [({ scales: { x } }, key) => key === "x" && setRange(x.min, x.max)],
      },
    }, table, panels);
  }

  // `across` is {quantity, note, end}; `titles` gives the label of each panel from the name of its unit.
  function draw(lines, across, titles) {
    plots.forEach((plot) => plot.destroy());
    panels.replaceChildren();
    onDraw([]);
    [all, xUnit] = [lines, unitFor(across.quantity, across.end)];
    whole = across.end / xUnit.size;
    plots = [...new Set(lines.map((line) => line.panel))].sort().map((panel, i, names) => drawPanel(
      lines.filter((line) => line.panel === panel),
      i ? 160 : Math.min(names.length > 1 ? 260 : 360, Math.max(220, panels.clientWidth * 0.6)),
      titles[panel],
    ));
    const title = lines.length ? `${xUnit.name} ${across.note}`.trim() : "Tick a signal to draw it.";
    panels.append(element("div", { className: "x-title" }, title));
  }

  // By a factor of the range, about a position or else its end. A factor of 0 shows all.
  function zoom(factor, about) {
    const { min, max } = plots[0]?.scales.x ?? {};
    const middle = about === undefined ? max : about / xUnit.size;
    if (factor) setRange(Math.max(0, middle - (middle - min) * factor), Math.min(whole, middle + (max - middle) * factor));
    else setRange(0, whole);
  }

  return { draw, zoom };
}
