// The ROC, precision-recall and calibration curves.

/** Draw one of the three cards, whose axes both run from 0 to 1. */
function drawSquare(name, result, traces, [x, y], text) {
  const card = find(`#${name}`);
  const side = (title) =>
    axis({
      title: { text: title, standoff: 6, font: { size: 11 } },
      range: [-0.02, 1.02],
      dtick: 0.25,
      tickangle: 0,
    });
  const shapes = name === "pr" ? [] : [guide(0, 0, 1, 1)];
  const layout = { xaxis: side(x), yaxis: side(y), shapes, hovermode: "closest" };
  caption(card, traces && text);
  plot(card, traces, layout, result.no_curve[name]);
}

const shaded = ({ thresholds }, [x, y]) => ({
  fill: "tozeroy",
  fillcolor: color("band"),
  text: thresholds.map((cut) => (defined(cut) ? `<br>threshold ${cut}` : "")),
  hovertemplate: `${x}: %{x:.3f}<br>${y}: %{y:.3f}%{text}<extra></extra>`,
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
  const { curves, metrics, positive, class_count } = result;
  const { roc } = curves;
  const titles = ["False positive rate", "True positive rate"];
  const traces = roc && [
    curve(roc.fpr, roc.tpr, shaded(roc, titles)),
    ...cutTraces(cut, result, "fpr", "recall"),
  ];
  const ofClass = defined(positive) && [", class ", userText(positive)];
  const whose = class_count > 2 ? ", mean of the classes" : ofClass;
  drawSquare("roc", result, traces, titles, [`AUC ${figure(metrics.roc_auc)}`, whose]);
}

function drawPrecisionRecall(result, cut) {
  const { pr } = result.curves;
  const titles = ["Recall", "Precision"];
  const traces = pr && [
    curve(pr.recall, pr.precision, shaded(pr, titles)),
    ...cutTraces(cut, result, "recall", "precision"),
  ];
  const text = `average precision ${figure(result.metrics.average_precision)}`;
  drawSquare("pr", result, traces, titles, text);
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

function drawCalibration(result) {
  const traces = result.curves.calibration && [calibrationBins(result.curves.calibration)];
  const titles = ["Predicted probability", "Observed rate"];
  drawSquare("calibration", result, traces, titles, `error ${figure(result.metrics.ece)}`);
}

addCutPanel((view) => {
  const cut = cutInView(view);
  drawRoc(view.result, cut);
  drawPrecisionRecall(view.result, cut);
  drawCalibration(view.result);
});
