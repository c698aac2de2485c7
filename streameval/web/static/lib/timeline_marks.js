// What lies behind the history's lines: alerts, gaps and version changes. They are HTML, since
// their labels hold users' text.

const MIN_GAP_SHARE = 0.04;
const LABELLED_GAP_SHARE = 0.15;
const MAX_LABELLED_VERSIONS = 8;
const MARK_LEGENDS = {
  "model-alert": "Alert",
  "slice-alert": "Alert in a slice",
  "prediction-alert": "Shift in predictions",
  version: "New version",
  gap: "No data",
};

/** An element that covers a span of the visible range. */
function spanElement(kind, span, [first, last], ...children) {
  const [left, right] = span.map((at) => 100 * clamp((at - first) / (last - first), 0, 1));
  const style = { left: `${left}%`, width: `${right - left}%` };
  return el(`div.mark.${kind}`, { style }, children);
}

function alertMarks(view) {
  const kindOf = ({ kind, slice }) =>
    kind === "prediction" ? "prediction-alert" : slice ? "slice-alert" : "model-alert";
  return view.model.alerts.map((alert) => ({
    kind: kindOf(alert),
    span: alertSpan(alert, axisOf(view)),
  }));
}

/** Stretches with no period. Short ones, such as nights, are only breaks in the line. */
function gapMarks({ axis, periods, covers: [first, last] }, range) {
  const edges = [first, ...periods.flatMap(spanOf), last];
  return [...Array(periods.length + 1).keys()].flatMap((at) => {
    const span = edges.slice(2 * at, 2 * at + 2);
    const share =
      (Math.min(span[1], range[1]) - Math.max(span[0], range[0])) / (range[1] - range[0]);
    const isLabelled = axis === "time" && share >= LABELLED_GAP_SHARE;
    const label = isLabelled && `No data for ${duration(span[1] - span[0])}`;
    return share >= MIN_GAP_SHARE ? { kind: "gap", span, label } : [];
  });
}

const versionMarks = ({ versions }) =>
  versions.map(({ time, version }) => ({ kind: "version", span: [time, time], label: version }));

/** {kind, span, label} for each mark in the visible range. */
function timelineMarks(view, range) {
  const isVisible = ({ span }) => overlaps(span, range);
  const versions = versionMarks(view.timeline).filter(isVisible);
  if (versions.length > MAX_LABELLED_VERSIONS) versions.forEach((mark) => delete mark.label);
  return [...gapMarks(view.timeline, range), ...alertMarks(view).filter(isVisible), ...versions];
}
