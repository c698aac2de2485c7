// What the logged fields say: segments, inputs before and after an onset, and example rows.

const card = find("#causes");
const SHOWN_ALERTS = 2;
// A running monitor's examples hold ids, so they are fetched only when asked for.
let fetched = null;

const part = (title, ...content) => el("div.part", el("h4", title), content);

function segmentTable(segments) {
  const rows = segments.map(({ text, share, baseline, current }) => [
    userText(text),
    shareCell(share, "bad"),
    figure(baseline),
    figure(current),
  ]);
  return table(["Segment", "Extra errors", "Hit rate before", "After"], rows);
}

function conditionText({ field, value, low, high }) {
  if (value !== undefined) return value === null ? `${field} missing` : `${field}=${value}`;
  if (!defined(low)) return `${field} up to ${high}`;
  return defined(high) ? `${field} ${low} to ${high}` : `${field} ${low} or more`;
}

function featureChart({ field, text, bins, where }) {
  const largest = Math.max(...bins.flatMap(({ before, after }) => [before, after]));
  const bar = (side, share) =>
    el(`span.bar.${side}`, { style: { "--share": share / largest } }, percent(share));
  return el(
    "figure.shift",
    el(
      "figcaption",
      el("b", userText(field)),
      ` ${text}`,
      where.length > 0 && el("span.muted", `, where ${where.map(conditionText).join(" and ")}`),
    ),
    el(
      "dl",
      bins.map(({ name, before, after }) => [
        el("dt", userText(name)),
        el("dd", bar("before", before), bar("after", after)),
      ]),
    ),
  );
}

function exampleList(examples) {
  const items = examples.map(({ id, label, prediction, score, time, file, line }) =>
    el(
      "li",
      el("span", userText(label), " predicted as ", userText(prediction)),
      defined(score) && el("span", `score ${figure(score)}`),
      defined(id) && el("span", "id ", el("b", userText(id))),
      defined(time) && el("span.muted", moment(time)),
      defined(file) && el("span.muted", userText(`${file}:${line}`)),
    ),
  );
  return el("ul.examples", items);
}

function alertPart(alert, asked) {
  const { segments, features } = alert.explanation;
  const same = (each) => ["kind", "fired_at_outcome"].every((key) => each[key] === alert[key]);
  const examples = asked?.alerts?.find(same)?.examples ?? alert.explanation.examples;
  if (!segments.length && !features.length && !examples.length) return null;
  const legend = el("span.sides", el("span.before", "before"), el("span.after", "since the onset"));
  return el(
    "article.cause",
    el("div", el("h3", alert.subject), el("p.muted.remark", course(alert))),
    el(
      segments.length && features.length ? "div.row.halves" : "div.row",
      segmentTable(segments),
      features.length > 0 &&
        part(["Inputs that moved", legend], el("div.shifts", features.map(featureChart))),
    ),
    examples.length > 0 && part("Typical wrong rows", exampleList(examples)),
  );
}

addPanel((view) => {
  const { model } = view;
  card.hidden = !model;
  if (!model) return;
  const asked = fetched?.model === model.name ? fetched : null;
  const inView = alertsInView(view);
  const alerts = inView.length || view.period ? inView : model.alerts;
  const examples = (asked?.mistakes ?? model.examples).flatMap((each) => each.examples);
  const causes = present(alerts.map((alert) => alertPart(alert, asked))).slice(0, SHOWN_ALERTS);
  // With no cause to show, only examples are left, and they follow the figures.
  card.classList.toggle("after-detail", !causes.length);
  fill(card.querySelector("h2"), causes.length ? "Causes" : "Examples");
  caption(card, causes.length ? "from a sample of the logged fields" : "of wrong predictions");
  const parts = present([
    causes,
    examples.length > 0 && part("Examples of the commonest mistakes", exampleList(examples)),
    asked?.refusal && el("p.why", asked.refusal),
    asked?.mistakes?.length === 0 && el("p.why", "No wrong row has been sampled."),
  ]);
  const button = card.querySelector("button");
  button.hidden = isReport();
  button.dataset.examples = model.name;
  card.hidden = !parts.length && (isReport() || !hasFigures(view));
  fillBody(card, parts);
});

onPick(card, "examples", async (model) => {
  const refusal = "Examples hold ids, so here they need the token: run streameval examples.";
  try {
    const response = await fetch(`api/examples?${new URLSearchParams({ model })}`);
    const isRefused = [401, 403].includes(response.status);
    if (!response.ok && !isRefused) throw new Error(`status ${response.status}`);
    fetched = { model, ...(isRefused ? { refusal } : (await response.json())[model]) };
  } catch {
    fetched = { model, refusal: "The monitor did not answer." };
  }
  redraw();
});
