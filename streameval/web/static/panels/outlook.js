// What the predictions say before their labels arrive.

const card = find("#outlook");
const SHOWN_CLASSES = 5;

function tables({ catalogue }, { outlook, metrics, multilabel }) {
  const estimates = Object.entries(outlook.estimates)
    .filter(([, value]) => defined(value))
    .map(([key, value]) => [catalogue[key].title, figure(value), figure(metrics[key])]);
  const rates = Object.entries(outlook.class_rates)
    .sort((a, b) => b[1] - a[1])
    .slice(0, SHOWN_CLASSES)
    .map(([name, rate]) => [
      multilabel && name === "[]" ? "no tags" : userText(name),
      metered(rate),
    ]);
  const quantiles = Object.entries(outlook.score_quantiles).map(([at, score]) => [
    percent(Number(at)),
    figure(score),
  ]);
  return [
    table(["Metric", "Estimated", "Realised"], estimates),
    table([multilabel ? "Predicted tag" : "Predicted class", "Share"], rates),
    table(["Score quantile", "Score"], quantiles),
  ];
}

addPanel(({ overview, result }) => {
  card.hidden = !result?.outlook?.predictions;
  if (card.hidden) return;
  const limit = "estimates come from scores and cannot see concept drift";
  caption(card, `${counted(result.outlook.predictions, "prediction")}; ${limit}`);
  fillBody(card, el("div.row.thirds", tables(overview, result)));
});
