"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const root = document.documentElement;
const chart = document.getElementById("chart");
// Each curve has its own dash and each side its own marker, so that the chart reads in grey too.
const DASHES = { "RSS": "dot", "live heap": "solid", "GPU": "dashdot" };
const SIDES = [{ colour: "--first", symbol: "triangle-up" }, { colour: "--second", symbol: "circle-open" }];
let shown = data.first;

const colour = (name) => getComputedStyle(root).getPropertyValue(name).trim();
// Plotly reads a subset of HTML in names.
const inert = (words) => words.replace(/[&<>%]/g, (sign) => "&#" + sign.charCodeAt(0) + ";");

function lines(cell, side, isPair) {
  return cell.curves.map((curve) => ({
    x: curve.x,
    y: curve.y,
    name: inert(isPair ? cell.name + " " + curve.name : curve.name),
    yaxis: curve.isCount ? "y2" : "y",
    mode: "lines+markers",
    line: { color: colour(side.colour), dash: DASHES[curve.name] || "dash", width: 2 },
    marker: { symbol: side.symbol, size: 8, maxdisplayed: 10 },
  }));
}

function fittedWindow(cell) {
  return {
    type: "rect", yref: "paper", y0: 0, y1: 1, x0: cell.window[0], x1: cell.window[1],
    layer: "below", fillcolor: colour("--band"), line: { width: 0 },
  };
}

function draw(cells) {
  const traces = cells.flatMap((cell, i) => lines(cell, SIDES[i], cells.length > 1));
  chart.hidden = traces.length === 0;
  if (chart.hidden) return;
  const fitted = cells.filter((cell) => cell.window);
  const axis = (title) => ({
    title: { text: title }, gridcolor: colour("--rule"), zerolinecolor: colour("--rule"), rangemode: "tozero",
  });
  Plotly.react(chart, traces, {
    xaxis: axis(cells[0].axis + (fitted.length ? " (shaded: the fitted window)" : "")),
    yaxis: axis("MiB above the bare import"),
    yaxis2: { ...axis("count"), overlaying: "y", side: "right", showgrid: false },
    shapes: fitted.map(fittedWindow),
    showlegend: true,
    legend: { orientation: "h", y: 1.02, yanchor: "bottom", itemwidth: 50 },
    margin: { l: 60, r: 50, t: 40, b: 45 },
    font: { color: colour("--ink"), family: "system-ui, sans-serif" },
    paper_bgcolor: colour("--page"),
    plot_bgcolor: colour("--page"),
  }, { responsive: true, displayModeBar: false });
}

function describe(cell) {
  const parts = [["h2", cell.title], ["p", cell.reason], ["p", cell.footprint, "quiet"],
                 ["p", cell.build, "quiet"], ["pre", cell.traceback]];
  return parts.filter((part) => part[1]).map(([tag, words, className]) =>
    Object.assign(document.createElement(tag), { textContent: words, className: className || "" }));
}

function show(numbers) {
  shown = numbers;
  const cells = numbers.map((number) => data.cells[number]);
  for (const button of document.querySelectorAll("[data-cells]")) {
    const own = button.dataset.cells;
    button.setAttribute("aria-pressed", own === numbers.join() || numbers.includes(Number(own)));
  }
  document.getElementById("words").replaceChildren(...cells.flatMap(describe));
  draw(cells);
}

function setTheme(isDark) {
  root.dataset.theme = isDark ? "dark" : "light";
  show(shown);
}

for (const button of document.querySelectorAll("[data-cells]")) {
  button.addEventListener("click", () => {
    show(button.dataset.cells.split(",").map(Number));
    document.getElementById("detail").scrollIntoView({ block: "nearest" });
  });
}
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
document.getElementById("theme").addEventListener("click", () => setTheme(root.dataset.theme !== "dark"));
setTheme(prefersDark.matches);
