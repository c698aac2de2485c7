// Numbers as text.

const UNDEFINED = "–";
const COUNT = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });
const COLLATOR = new Intl.Collator("en", { numeric: true });

const sum = (values) => values.reduce((total, each) => total + each, 0);
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/** Three decimals, or more where three would round to a perfect 0 or 1. */
function figure(value) {
  if (!defined(value)) return UNDEFINED;
  if (value !== 0 && Math.abs(value) < 0.0005) return value.toExponential(1);
  const isNearlyOne = value >= 0.9995 && value < 1;
  return isNearlyOne ? Math.min(value, 0.99999).toFixed(5) : value.toFixed(3);
}

/** A difference with its sign, unless it rounds to zero. */
function signed(difference) {
  const digits = Math.abs(difference).toFixed(3);
  if (Number(digits) === 0) return digits;
  return `${difference < 0 ? "−" : "+"}${digits}`;
}

const interval = (ends) => (ends ? `${figure(ends[0])} – ${figure(ends[1])}` : "");
const count = (value) => (defined(value) ? COUNT.format(value) : UNDEFINED);
const counted = (value, noun, plural = `${noun}s`) =>
  `${count(value)} ${value === 1 ? noun : plural}`;
const percent = (share) =>
  `${(100 * share).toFixed((share > 0 && share < 0.01) || (share > 0.99 && share < 1) ? 2 : 0)}%`;
const metered = (value) => [meter(value), figure(value)];

function scaled(value, units) {
  const sizes = Object.entries(units);
  const [unit, size] = sizes.findLast(([, size]) => value >= size) ?? sizes[0];
  return `${Number((value / size).toFixed(value < 10 * size ? 1 : 0))} ${unit}`;
}

const bytes = (value) => scaled(value, { B: 1, kB: 1e3, MB: 1e6, GB: 1e9 });
const duration = (value) => scaled(value, { s: 1, min: 60, h: 3600, d: 86400, y: 365.25 * 86400 });
