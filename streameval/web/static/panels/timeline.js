// The history: one metric by period, to zoom into and to open periods from.

const card = find("#history");
const surface = card.querySelector(".surface");
const MARGIN = { l: 46, r: 12, t: 4, b: 38 };
const SNAP_SHARE = 0.02;

let pointed = null; // a position on the axis
let selection = null;
let isDrawQueued = false;

const timeline = () => shownView.timeline;
const range = () => visibleRange(timeline());

/** The period at a position or, as periods can be thinner than a finger, one very near it. */
function periodAt(position) {
  const [first, last] = range();
  const distance = ({ start, end }) => Math.max(start - position, position - end);
  const near = timeline().periods.filter((each) => distance(each) <= SNAP_SHARE * (last - first));
  return near.sort((a, b) => distance(a) - distance(b))[0];
}

function describe(period) {
  const { metric, overview } = shownView;
  const { outcomes, predictions, label_coverage: coverage } = period;
  const version = timeline().versions.findLast(({ time }) => time < period.end)?.version;
  const line = (label, text) => el("p", el("span.muted", `${label} `), text);
  return [
    el("b", periodName(timeline().axis, spanOf(period))),
    line(overview.catalogue[metric].title, [
      el("b", figure(period.metrics[metric])),
      period.intervals[metric] && ` (${interval(period.intervals[metric])})`,
    ]),
    period.expected[metric] && line("Expected", interval(period.expected[metric])),
    isProvisional(period) && [
      defined(period.estimates[metric]) && line("Estimate", figure(period.estimates[metric])),
      el("p.muted", "Provisional: more labels are due"),
    ],
    line("Outcomes", [
      count(outcomes),
      defined(coverage) && coverage < 1 && ` of ${count(predictions)} (${percent(coverage)})`,
    ]),
    defined(version) && line("Version", userText(version)),
    alertsDuring(shownView, spanOf(period))
      .slice(0, 3)
      .map(({ subject }) => line("Alert", subject)),
  ];
}

function drawPointer() {
  const period = defined(pointed) && periodAt(pointed);
  const [first, last] = range();
  fill(
    card.querySelector(".pointer"),
    overlaps(shownView.period, range()) && spanElement("open", shownView.period, range()),
    period ? spanElement("pointed", spanOf(period), range()) : null,
    selection && spanElement("selection", selection, range()),
  );
  const tooltip = card.querySelector(".tooltip");
  tooltip.hidden = !period;
  tooltip.classList.toggle("left", pointed > (first + last) / 2);
  fill(tooltip, period ? describe(period) : null);
}

/** The flat lines: the baseline where no band is known, and a floor. */
function levelsOf({ model, metric }, periods) {
  const hasBand = periods.some(({ expected }) => expected[metric]);
  return [
    { kind: "baseline", legend: "Baseline", value: hasBand ? null : model.baselines[metric] },
    { kind: "floor", legend: "Floor", value: model.floors[metric], tone: "bad" },
  ].filter(({ value }) => defined(value));
}

function drawChart(view) {
  const shown = range();
  const all = view.timeline.periods;
  const periods = all.filter(({ start, end }) => end > shown[0] && start < shown[1]);
  // One more on each side, so that the line runs to the chart's edges.
  const first = all.indexOf(periods[0]);
  const drawn = periods.length ? all.slice(Math.max(first - 1, 0), first + periods.length + 1) : [];
  const layers = timelineLayers(drawn, view.metric);
  const levels = levelsOf(view, periods);
  const marks = timelineMarks(view, shown);
  const values = valueRange(
    periods,
    view.metric,
    levels.map(({ value }) => value),
  );
  const shapes = levels.map(({ value, tone = "muted" }) =>
    guide(0, value, 1, value, {
      xref: "paper",
      line: { color: color(tone), width: 1, dash: "4px,4px" },
    }),
  );
  const axes = timelineAxes(view.timeline, shown, values, surface.clientWidth);
  const traces = layers.flatMap((layer) => layer.traces);
  plot(card, traces, { ...axes, shapes, margin: MARGIN });
  fill(
    card.querySelector(".marks"),
    marks.map(({ kind, span, label }) =>
      spanElement(kind, span, shown, label ? el("bdi", label) : null),
    ),
  );
  const legends = new Map([
    ...[...layers.reverse(), ...levels].map(({ kind, legend }) => [kind, legend]),
    ...marks.map(({ kind }) => [kind, MARK_LEGENDS[kind]]),
  ]);
  fill(
    card.querySelector(".legend"),
    [...legends].map(([kind, text]) => text && el("li", el(`i.${kind}`), text)),
  );
}

function drawControls(view) {
  const { axis, every, extent, home, note } = view.timeline;
  const presets = presetsFor(view.timeline).map((name) => [name, name]);
  const chosen = movingRange ? null : (choices().get("range") ?? "");
  const hasOutliers = !choices().has("range") && (extent[0] < home[0] || extent[1] > home[1]);
  fill(find("#ranges"), segmented("Range", "range", [...presets, ["", "All"]], chosen));
  caption(
    card,
    `every ${every}`,
    axis === "time" && ", by prediction time",
    hasOutliers && "; a few outlying times are out of view",
    note && `; ${inOurZone(note)}`,
  );
}

function draw(view) {
  // A report has a history only if it has periods.
  card.hidden = !view.model || (isReport() && !view.timeline);
  if (card.hidden) return;
  fill(card.querySelector("h2"), view.overview.catalogue[view.metric].title);
  card.classList.toggle("loading", !view.timeline);
  if (!view.timeline) return;
  const isEmpty = !view.timeline.extent;
  card.classList.toggle("empty", isEmpty);
  if (isEmpty) {
    caption(card, null);
    plot(card, null, null, inOurZone(view.timeline.note));
    return;
  }
  drawControls(view);
  drawChart(view);
  drawPointer();
}

/** A gesture reports many moves in one frame. */
function zoom(wanted) {
  zoomTo(wanted, timeline());
  if (isDrawQueued) return;
  isDrawQueued = true;
  requestAnimationFrame(() => {
    isDrawQueued = false;
    draw(shownView);
  });
}

function point(position) {
  pointed = position;
  if (timeline()?.extent) drawPointer();
}

function open(position) {
  const period = periodAt(position);
  point(position);
  if (period) choose({ period: spanText(spanOf(period)) });
}

/** Point at the next or the previous period, panning if it is out of view. */
function step(direction) {
  const [first, last] = range();
  const from = pointed ?? (direction > 0 ? first : last);
  const middles = timeline().periods.map(({ middle }) => middle);
  const next =
    direction > 0 ? middles.find((at) => at > from) : middles.findLast((at) => at < from);
  if (!defined(next)) return zoom(shifted(range(), direction / 2));
  if (next < first || next > last)
    zoom(shifted(range(), (next - (first + last) / 2) / (last - first)));
  point(next);
}

const ACTIONS = {
  ArrowLeft: () => step(-1),
  ArrowRight: () => step(1),
  PageUp: () => zoom(shifted(range(), -0.5)),
  PageDown: () => zoom(shifted(range(), 0.5)),
  "+": () => zoom(zoomed(range(), 0.5, pointed ?? undefined)),
  "=": () => ACTIONS["+"](),
  "-": () => zoom(zoomed(range(), 2, pointed ?? undefined)),
  0: () => chooseRange(null),
  Enter: () => defined(pointed) && open(pointed),
  Escape: () => choose({ period: null }),
};

surface.addEventListener("keydown", (event) => {
  const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
  if (isShortcut || !Object.hasOwn(ACTIONS, event.key) || !timeline()) return;
  event.preventDefault();
  ACTIONS[event.key]();
});
surface.addEventListener("blur", () => point(null));
onGestures(surface, {
  range,
  zoom,
  point,
  open,
  select(span) {
    selection = span;
    drawPointer();
  },
});
onPick(card, "range", (preset) => chooseRange(preset || null));
onPick(card, "key", (key) => ACTIONS[key]());
for (const [side, pixels] of Object.entries(MARGIN))
  card.style.setProperty(`--margin-${side}`, `${pixels}px`);
addPanel(draw);
