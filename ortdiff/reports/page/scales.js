// Units, and the ticks of an axis.
const UNITS = {
  bytes: [["bytes", 1, 0], ["KiB", 2 ** 10, 2], ["MiB", 2 ** 20, 2], ["GiB", 2 ** 30, 3]],
  second: [["seconds", 1, 2], ["minutes", 60, 2], ["hours", 3600, 3]],
};
const SMALLEST_FIGURE = 4; // a larger unit is taken once it would show this much

const figure = (value, decimals = 3) => (value || 0).toLocaleString("en-US", { maximumFractionDigits: decimals });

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

// Maps `low` to `high` onto the pixels `from` to `to`, with at most about `count` round ticks.
function makeScale(quantity, low, high, from, to, count) {
  if (high === low) high = low + 1;
  const unit = unitFor(quantity, Math.max(-low, high));
  const rough = (high - low) / unit.size / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const round = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const step = unit.size * (unit.decimals ? round : Math.max(1, round));
  const ticks = [];
  for (let i = Math.ceil(low / step); i * step <= high; i++) {
    ticks.push({ value: i * step, label: figure((i * step) / unit.size, 6) });
  }
  return { unit, ticks, from, to, pixel: (value) => from + ((value - low) / (high - low)) * (to - from) };
}
