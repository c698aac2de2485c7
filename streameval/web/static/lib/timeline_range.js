// The range that the history shows. In the address it is a preset, two ends, or absent for all.

const RANGE_PRESETS = new Map([
  ["5m", 300],
  ["1h", 3600],
  ["24h", 86400],
  ["7d", 7 * 86400],
  ["30d", 30 * 86400],
]);
const MIN_PERIODS_SHOWN = 3;
const SETTLE_MILLISECONDS = 200;

// A gesture moves the chart at once, and enters the address when it pauses.
let movingRange = null;
let settleTimer = null;

function visibleRange({ home }) {
  const asked = choices().get("range");
  const preset = RANGE_PRESETS.get(asked);
  return movingRange ?? parseSpan(asked) ?? (preset ? [home[1] - preset, home[1]] : home);
}

/** The length of the shortest periods that are still kept at a position. */
const shortestAt = ({ resolutions }, position) =>
  Math.min(...resolutions.filter(([, since]) => (since ?? position) <= position).map(([n]) => n));

function presetsFor(timeline) {
  const [start, end] = timeline.home;
  const fits = (seconds) =>
    seconds < end - start && seconds >= MIN_PERIODS_SHOWN * shortestAt(timeline, end - seconds);
  const names = timeline.axis === "time" ? [...RANGE_PRESETS.keys()] : [];
  return names.filter((name) => fits(RANGE_PRESETS.get(name)));
}

/** The nearest range that lies within the data and holds a few periods. */
function withinData([start, end], timeline) {
  const [first, last] = timeline.extent;
  const least = MIN_PERIODS_SHOWN * shortestAt(timeline, start);
  const length = Math.min(Math.max(end - start, least), last - first);
  const from = clamp((start + end - length) / 2, first, last - length);
  return [Math.floor(from), Math.ceil(from + length)];
}

function chooseRange(range) {
  clearTimeout(settleTimer);
  movingRange = null;
  choose({ range });
  redraw();
}

function zoomTo(wanted, timeline) {
  const range = (movingRange = withinData(wanted, timeline));
  const isHome = range.every((at, side) => Math.abs(at - timeline.home[side]) <= 1);
  clearTimeout(settleTimer);
  settleTimer = setTimeout(chooseRange, SETTLE_MILLISECONDS, isHome ? null : spanText(range));
}
