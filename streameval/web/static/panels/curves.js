// The ROC, precision-recall and calibration curves.

function unitSquare(xTitle, yTitle, shapes) {
  const side = (title) =>
    axis({ title: axisTitle(title), range: [-0.02, 1.02], dtick: 0.25, tickangle: 0 });
  return { xaxis: side(xTitle), yaxis: side(yTitle), shapes, hovermode: "closest" };
}

const shaded = ({ thresholds }, x, y) => ({
  fill: "tozeroy",
  fillcolor: color("band"),
  text: thresholds.map((cut) => (defined(cut) ? `<br>threshold ${cut}` : "")),
  hovertemplate: `${x} %{x:.3f}<br>${y} %{y:.3f}%{text}<extra></extra>`,
});

/** The threshold's dot. Beside a mean of several classes, it lies on its own class's curve. */
function cutTraces(cut, result, x, y) {
  if (!cut) return [];
  const style = { hoverinfo: "skip", line: { color: color("text"), width: 1 } };
  const dot = { ...style, name: "cut", mode: "markers", marker: { size: 9, color: color("text") } };
  const isMean = !result.curves.roc.thresholds.some(defined);
  return present([
    isMean && curve(cut[x], cut[y], style),
    curve([cut[x][cut.at]], [cut[y][cut.at]], dot),
  ]);
}

function drawRoc(result, cut) {
  const { curves, no_curve, metrics, positive, class_count } = result;
  const { roc } = curves;
  const whose =
    class_count > 2
      ? ", mean of the classes"
      : defined(positive) && [", class ", userText(positive)];
  caption(find("#roc"), roc && [`AUC ${figure(metrics.roc_auc)}`, whose]);
  plot(
    find("#roc"),
    roc && [
      curve(roc.fpr, roc.tpr, shaded(roc, "false positive rate", "true positive rate")),
      ...cutTraces(cut, result, "fpr", "recall"),
    ],
    unitSquare("False positive rate", "True positive rate", [guide(0, 0, 1, 1)]),
    no_curve.roc,
  );
}

function drawPrecisionRecall(result, cut) {
  const { curves, no_curve, metrics } = result;
  const { pr } = curves;
  caption(find("#pr"), pr && `average precision ${figure(metrics.average_precision)}`);
  plot(
    find("#pr"),
    pr && [
      curve(pr.recall, pr.precision, shaded(pr, "recall", "precision")),
      ...cutTraces(cut, result, "recall", "precision"),
    ],
    unitSquare("Recall", "Precision", []),
    no_curve.pr,
  );
}

function calibrationBins({ predicted, observed, count: rows }) {
  const size = rows.map((each) => 4 + 9 * Math.sqrt(each / Math.max(...rows)));
  return curve(predicted, observed, {
    mode: "lines+markers",
    marker: { size, opacity: 1, line: { width: 0 } },
    cliponaxis: false,
    text: rows.map(count),
    hovertemplate: "predicted %{x:.3f}<br>observed %{y:.3f}<br>%{text} outcomes<extra></extra>",
  });
}

function drawCalibration({ curves: { calibration }, no_curve, metrics }) {
  caption(find("#calibration"), calibration && `error ${figure(metrics.ece)}`);
  plot(
    find("#calibration"),
    calibration && [calibrationBins(calibration)],
    unitSquare("Predicted probability", "Observed rate", [guide(0, 0, 1, 1)]),
    no_curve.calibration,
  );
}

addCutPanel((view) => {
  const cut = cutInView(view);
  drawRoc(view.result, cut);
  drawPrecisionRecall(view.result, cut);
  drawCalibration(view.result);
});
