// The main figures. A click on one charts it.

const tiles = find("#tiles");

function tile(view, key) {
  const { overview, model, result } = view;
  const value = result.metrics[key];
  const baseline = model.baselines[key];
  const isForPositive = key.endsWith("_binary");
  const isAbout = ({ metric, class_name }) =>
    `${metric}_binary` === key && class_name === result.positive;
  const isAlerting = alertsInView(view).some((a) => !a.slice && (a.metric === key || isAbout(a)));
  const { title, help } = overview.catalogue[key];
  const label = isForPositive
    ? [key.startsWith("recall") ? "Recall" : "Precision", " (", userText(result.positive), ")"]
    : title;
  return el(
    isAlerting ? "button.card.tile.alerting" : "button.card.tile",
    { ...pickable("metric", key, view.metric), title: help, id: `tile-${key}` },
    el("span.label", label),
    el(
      "span.figures",
      el("span.value", figure(value)),
      defined(value) &&
        defined(baseline) &&
        el(
          "span.change",
          { title: `against the baseline of ${figure(baseline)}` },
          signed(value - baseline),
        ),
    ),
    el("span.under", defined(value) ? interval(result.intervals[key]) : "undefined here"),
  );
}

function outcomesTile({ outcomes, majority_accuracy, multilabel }) {
  return el(
    "div.card.tile",
    { id: "tile-outcomes", title: "Predictions with their true label" },
    el("span.label", "Outcomes"),
    el(
      "span.figures",
      el("span.value", outcomes < 1e7 ? count(outcomes) : COMPACT.format(outcomes)),
    ),
    el(
      "span.under",
      { title: multilabel ? null : "The accuracy of always predicting the commonest class" },
      multilabel ? "accuracy is the exact match" : `majority class ${figure(majority_accuracy)}`,
    ),
  );
}

addPanel((view) => {
  tiles.hidden = !hasFigures(view);
  if (tiles.hidden) return;
  const { positive, class_count } = view.result;
  const average = defined(positive) && class_count <= 2 ? "binary" : "macro";
  // With one label a row micro F1 repeats accuracy, so a top-k takes its place.
  const topK = Object.keys(view.result.metrics).findLast((key) => key.startsWith("top_"));
  const headline = view.overview.headline.map((key) => (key === "f1_micro" && topK) || key);
  const keys = [...headline, `precision_${average}`, `recall_${average}`];
  fill(
    tiles,
    keys.map((key) => tile(view, key)),
    outcomesTile(view.result),
  );
});

onPick(find("main"), "metric", (metric) => choose({ metric }));
