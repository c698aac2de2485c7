// What the predictions say before their labels arrive.

addPanel(({ overview, result }) => {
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
          [result.multilabel ? "Predicted tag" : "Predicted class", "Share"],
          rates.map(([name, rate]) => [
            result.multilabel && name === "[]" ? "no tags" : userText(name),
            metered(rate),
          ]),
        ),
      quantiles.length > 0 &&
        table(
          ["Score quantile", "Score"],
          quantiles.map(([at, score]) => [percent(Number(at)), figure(score)]),
        ),
    ),
  );
});
