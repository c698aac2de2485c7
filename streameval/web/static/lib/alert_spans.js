// Where alerts lie on the history's axis, which is of time or of outcomes.

const isActive = (alert) => !defined(alert.resolved_at_outcome);
const axisOf = ({ timeline }) => timeline?.axis ?? "time";

/** From the start of the fall to the alert's end, or null if it has no place on this axis. */
function alertSpan(alert, axis) {
  const { onset_outcome, onset_time } = alert.explanation;
  if (axis === "rows" && alert.kind === "prediction") return null;
  const [start, end] =
    axis === "rows"
      ? [onset_outcome ?? alert.fired_at_outcome, alert.resolved_at_outcome]
      : [onset_time ?? alert.fired_at, alert.end_time ?? alert.resolved_at];
  return defined(start) ? [start, isActive(alert) ? Infinity : (end ?? start)] : null;
}

/** When an alert fired and ended, in words. */
function course(alert) {
  const when = (time, row) => (defined(time) ? moment(time) : `${alert.unit} ${count(row)}`);
  return [
    `Fired at ${when(alert.fired_at, alert.fired_at_outcome)}`,
    !isActive(alert) && `, ended at ${when(alert.resolved_at, alert.resolved_at_outcome)}`,
  ];
}

const overlaps = (span, [start, end]) => Boolean(span) && span[0] < end && span[1] >= start;

const alertsDuring = (view, span) =>
  view.model.alerts.filter((alert) => overlaps(alertSpan(alert, axisOf(view)), span));

/** The alerts that bear on the figures shown: the open period's, or else the active ones. */
const alertsInView = (view) =>
  view.period ? alertsDuring(view, view.period) : view.model.alerts.filter(isActive);
