// How good one model is in one window: tiles, alerts and tables.

function tile({ overview, model, result }, key, chosen) {
  const value = result.metrics[key];
  const baseline = model.baselines[key];
  const alerting = model.alerts.some((a) => isActive(a) && a.metric === key && !a.slice);
  const change = defined(value) && defined(baseline) ? value - baseline : null;
  const { title, help } = overview.catalogue[key];
  return el(
    alerting ? "button.card.tile.alerting" : "button.card.tile",
    { ...pickable(key, chosen), title: help, id: `tile-${key}` },
    el("span.label", title),
    el(
      "span.figures",
      el("span.value", figure(value)),
      defined(change) &&
        el(
          "span.change",
          { title: `against the baseline of ${figure(baseline)}` },
          `${change < 0 ? "−" : "+"}${Math.abs(change).toFixed(3)}`,
        ),
    ),
    el("span.under", defined(value) ? interval(result.intervals[key]) : "undefined here"),
  );
}

function drawTiles(view, chosen) {
  const { result } = view;
  const volume = el(
    "div.card.tile",
    { id: "tile-outcomes", title: "Predictions with their true label" },
    el("span.label", "Outcomes"),
    el(
      "span.figures",
      el(
        "span.value",
        result.outcomes < 1e7 ? count(result.outcomes) : COMPACT.format(result.outcomes),
      ),
    ),
    el(
      "span.under",
      { title: "The accuracy of always predicting the commonest class" },
      `majority class ${figure(result.majority_accuracy)}`,
    ),
  );
  fill(
    find("#tiles"),
    view.overview.headline.map((key) => tile(view, key, chosen)),
    volume,
  );
}

const isActive = (alert) => !defined(alert.resolved_at_outcome);

function causes(label, contributions) {
  return contributions
    .slice(0, 3)
    .map(({ name, share, baseline, current }) =>
      el(
        "li",
        el("span", `${label} `, userText(name)),
        meter(share, "bad"),
        el("span", { title: "Its share of the drop" }, percent(share)),
        el("span.muted", `${figure(baseline)} → ${figure(current)}`),
      ),
    );
}

function alertItem(alert) {
  const { explanation } = alert;
  const unit = alert.kind === "quality" ? "outcome" : "prediction";
  const when = (time, position) => (defined(time) ? moment(time) : `${unit} ${count(position)}`);
  const course = [`Fired at ${when(alert.fired_at, alert.fired_at_outcome)}`];
  if (!isActive(alert))
    course.push(`resolved at ${when(alert.resolved_at, alert.resolved_at_outcome)}`);
  const blamed = [...causes("Slice", explanation.slices), ...causes("Class", explanation.classes)];
  return el(
    "article.alert",
    el(
      "h3",
      isActive(alert) ? el("span.pill.bad", "Active") : el("span.pill.good", "Resolved"),
      alert.subject,
    ),
    el("p.muted", course.join(", ")),
    el("p", explanation.text),
    blamed.length > 0 && el("ul.causes", blamed),
  );
}

function drawAlerts({ model, overview }) {
  const { state } = overview.models.find(({ name }) => name === model.name);
  const cut =
    model.alert_count > model.alerts.length ? `, the latest ${model.alerts.length} shown` : "";
  fill(
    find("#alerts .head p"),
    model.alert_count > 0 &&
      `${count(model.active_count)} active of ${count(model.alert_count)}${cut}`,
  );
  const calm =
    state === "steady"
      ? "No drop from the baseline has been found."
      : "Drift is not being judged: there is no baseline.";
  fill(
    find("#alerts .body"),
    model.alerts.length ? model.alerts.map(alertItem) : el("p.why", calm),
  );
}

function drawConfusion({ matrix: { names, others, counts } }) {
  const labels = others ? [...names, `${count(others)} others`] : names;
  const heading = (label, at) => (at < names.length ? userText(label) : el("i.name", label));
  const rows = counts.map((row, truth) => {
    const total = row.reduce((sum, each) => sum + each, 0);
    const cells = row.map((value, predicted) => {
      // Among the other classes, right and wrong predictions are mixed, so that cell has no colour.
      const tone = truth !== predicted ? "wrong" : truth < names.length ? "right" : "mixed";
      const share = total ? value / total : 0;
      const title = `true ${labels[truth]}, predicted ${labels[predicted]}: ${count(value)} (${percent(share)} of the row)`;
      const text = value < (labels.length > 4 ? 1000 : 1e7) ? count(value) : COMPACT.format(value);
      return el(
        `td.${value ? tone : "zero"}`,
        { title, style: { "--share": Math.sqrt(share) } },
        text,
      );
    });
    return el("tr", el("th", { scope: "row" }, heading(labels[truth], truth)), cells);
  });
  const crowded = labels.length > 3 && labels.some((label) => label.length * labels.length > 44);
  const head = el(
    "tr",
    el("td"),
    labels.map((label, at) => el("th", { scope: "col" }, heading(label, at))),
  );
  const matrix = el(
    crowded ? "table.matrix.crowded" : "table.matrix",
    { style: { "--classes": labels.length } },
    el("thead", head),
    el("tbody", rows),
  );
  const chosen = others ? `the ${names.length} most confused classes; ` : "";
  fill(find("#confusion .head p"), `${chosen}truth down, prediction across`);
  fill(find("#confusion .body"), el("div.scroll", matrix));
}

const column = (title, at, format) => ({
  title,
  value: (row) => row[at],
  cell: (row) => format(row[at]),
});
const metered = (value) => [meter(value), figure(value)];

const classTable = new TableCard(
  find("#classes"),
  "Classes",
  [
    column("Class", 0, userText),
    column("Support", 1, count),
    column("Precision", 2, figure),
    column("Recall", 3, figure),
    column("F1", 4, figure),
    column("FP", 5, count),
    column("FN", 6, count),
  ],
  { sort: 4 },
);

const mistakeTable = new TableCard(
  find("#mistakes"),
  "Mistakes",
  [column("Truth", 0, userText), column("Prediction", 1, userText), column("Count", 2, count)],
  { names: 2, sort: 2, descending: true },
);

const sliceTable = new TableCard(
  find("#slices"),
  "Slices",
  [
    { title: "Field", value: ([[field]]) => field, cell: ([[field]]) => userText(field) },
    {
      title: "Value",
      value: ([[, value]]) => value,
      cell: (row) => [userText(row[0][1]), row[6] && el("span.pill.bad", "Alert")],
    },
    column("Outcomes", 1, count),
    column("Accuracy", 2, metered),
    // Sorted by the upper end, so that slices of one wrong outcome do not come first.
    {
      title: "95% interval",
      value: (row) => row[5]?.[1],
      cell: (row) => el("span.muted", interval(row[5])),
    },
    column("Macro F1", 3, figure),
    column("AUC", 4, figure),
  ],
  { names: 2, sort: 4 },
);

function drawTables({ overview, result }) {
  classTable.show(
    result.classes,
    counted(result.classes.length, "class", "classes"),
    "There are no predicted classes.",
  );
  // The list only adds something where the matrix leaves classes out.
  find("#mistakes").hidden = !result.matrix.others;
  mistakeTable.show(result.mistakes, "the most frequent", "There are none here.");
  sliceTable.show(
    result.slices,
    result.sliced && counted(result.slices.length, "slice"),
    result.sliced
      ? "No slice has an outcome here."
      : "Add --by FIELD to evaluate each value of a field.",
  );
  const metrics = Object.entries(overview.catalogue).filter(([key]) =>
    defined(result.metrics[key]),
  );
  fill(
    find("#metrics .body"),
    el(
      "dl.metrics",
      metrics.map(([key, { title, help }]) => {
        const ends = result.intervals[key];
        return el(
          "div",
          el("dt", { title: help }, title),
          el(
            "dd",
            { title: ends && `95% interval ${interval(ends)}` },
            figure(result.metrics[key]),
          ),
        );
      }),
    ),
  );
}

function drawOutlook({ overview, result }) {
  const outlook = result?.outlook;
  find("#outlook").hidden = !outlook?.predictions;
  if (!outlook?.predictions) return;
  const estimates = Object.entries(outlook.estimates).filter(([, value]) => defined(value));
  const rates = Object.entries(outlook.class_rates)
    .sort((a, b) => b[1] - a[1])
    .slice(0, 5);
  const quantiles = Object.entries(outlook.score_quantiles);
  fill(
    find("#outlook .head p"),
    `${counted(outlook.predictions, "prediction")}; estimates come from scores and cannot see concept drift`,
  );
  fill(
    find("#outlook .body"),
    el(
      "div.row.thirds",
      estimates.length > 0 &&
        table(
          ["Metric", "Estimated", "Realised"],
          estimates.map(([key, value]) => [
            overview.catalogue[key].title,
            figure(value),
            figure(result.metrics[key]),
          ]),
        ),
      rates.length > 0 &&
        table(
          ["Predicted class", "Share"],
          rates.map(([name, rate]) => [userText(name), metered(rate)]),
        ),
      quantiles.length > 0 &&
        table(
          ["Score quantile", "Score"],
          quantiles.map(([at, score]) => [percent(Number(at)), figure(score)]),
        ),
    ),
  );
}
