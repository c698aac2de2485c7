// Each alert with its explanation, and the model's floors and normal patterns.

const card = find("#alerts");

function contributionRows(label, metric, contributions, nameOf) {
  return contributions.map(({ name, share, baseline, current }) =>
    el(
      "li",
      el("span", label, nameOf(name)),
      meter(share, "bad"),
      el("span", percent(share)),
      el("span.muted", `${metric} ${figure(baseline)} → ${figure(current)}`),
    ),
  );
}

function zoomButton(alert, { timeline }) {
  const span = timeline?.extent && alertSpan(alert, timeline.axis);
  if (!span) return null;
  const [start, end] = [span[0], Math.min(span[1], timeline.extent[1])];
  const margin = Math.max(end - start, 5 * shortestAt(timeline, start));
  const range = spanText(withinData([start - margin, end + margin], timeline));
  return el("button.link.zoom", pickable("range", range), "Show on the chart");
}

/** Only a recovery is good news. */
function statePill(alert) {
  if (isActive(alert)) return el("span.pill.bad", "Active");
  const ending = alert.closed_as;
  const text = ending[0].toUpperCase() + ending.slice(1);
  return el(ending === "resolved" ? "span.pill.good" : "span.pill.plain", text);
}

function alertItem(alert, view, isElsewhere) {
  const { slices, classes, cause } = alert.explanation;
  const blamed = [
    ...contributionRows("", "accuracy", slices, userText),
    ...contributionRows("class ", "recall", classes, classButton),
  ];
  return el(
    isElsewhere ? "article.alert.elsewhere" : "article.alert",
    el("h3", statePill(alert), el("span", alert.subject)),
    el("p.muted", course(alert), " ", zoomButton(alert, view)),
    el("p", inOurZone(alert.summary)),
    cause ? el("p.cause-text", cause) : null,
    blamed.length > 0 && [el("h4", "Share of the extra errors"), el("ul.contributions", blamed)],
  );
}

addPanel((view) => {
  const { model, period } = view;
  card.hidden = !model;
  if (!model) return;
  const inView = alertsInView(view);
  const others = model.alerts.filter((alert) => !inView.includes(alert));
  const share = `${count(inView.length)} ${period ? "in this period" : "active"}`;
  caption(card, model.alerts.length > 0 && `${share} of ${count(model.alerts.length)}`);
  card.classList.toggle("urgent", model.alerts.some(isActive));
  const calm = Object.values(model.baselines).some(defined)
    ? "No drop from the baseline has been found."
    : "Drift is not being judged: there is no baseline.";
  fillBody(
    card,
    inView.map((alert) => alertItem(alert, view, false)),
    others.map((alert) => alertItem(alert, view, Boolean(period))),
    !model.alerts.length && el("p.why", calm),
    model.remarks.map((text) => el("p.muted.remark", text)),
  );
});

onPick(card, "range", (range) => {
  chooseRange(range);
  find("#history").scrollIntoView({ block: "nearest" });
});
