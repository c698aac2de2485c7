// The charts. plotly.js reads markup in labels, so it is given numbers and our own words only.

const color = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function axis(options) {
  return {
    gridcolor: color("grid"),
    zeroline: false,
    fixedrange: true,
    automargin: true,
    ticklabelstandoff: 5,
    ...options,
  };
}

function axisTitle(text) {
  return { text, standoff: 6, font: { size: 11 } };
}

const MARGIN = { l: 40, r: 10, t: 6, b: 24 };
const drawn = new WeakMap();

/** Draw a card's chart, or say why there is none. */
function plot(card, traces, layout, why) {
  const chart = card.querySelector(".chart");
  const excuse = card.querySelector(".why");
  chart.hidden = !traces;
  excuse.hidden = Boolean(traces);
  fill(excuse, traces ? null : why);
  const drawing = JSON.stringify([traces, layout, chart.clientWidth, chart.clientHeight]);
  if (!traces || drawn.get(chart) === drawing) return;
  drawn.set(chart, drawing);
  const common = {
    width: chart.clientWidth,
    height: chart.clientHeight,
    margin: MARGIN,
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(chart).fontFamily, size: 11, color: color("muted") },
    hoverlabel: {
      bgcolor: color("card"),
      bordercolor: color("line"),
      font: { color: color("text") },
    },
    showlegend: false,
    dragmode: false,
  };
  Plotly.react(chart, traces, { ...common, ...layout }, { displayModeBar: false });
}

function guide(x0, y0, x1, y1, options) {
  return {
    type: "line",
    x0,
    y0,
    x1,
    y1,
    line: { color: color("muted"), width: 1, dash: "4px,4px" },
    ...options,
  };
}

function curve(x, y, options) {
  return { x, y, mode: "lines", line: { color: color("accent"), width: 2 }, ...options };
}

function unitSquare(xTitle, yTitle, shapes) {
  const side = (title) => axis({ title: axisTitle(title), range: [-0.02, 1.02], dtick: 0.25 });
  return { xaxis: side(xTitle), yaxis: side(yTitle), shapes };
}

function drawCurves({
  curves: { roc, pr, calibration },
  no_curve: why,
  metrics,
  positive,
  classes,
}) {
  const caption = (id, shown, text) => fill(find(`${id} .head p`), shown && text);
  const area = ({ thresholds }, x, y) => ({
    fill: "tozeroy",
    fillcolor: color("band"),
    text: thresholds.map((cut) =>
      defined(cut) ? `<br>threshold ${Number(cut.toPrecision(4))}` : "",
    ),
    hovertemplate: `${x} %{x:.3f}<br>${y} %{y:.3f}%{text}<extra></extra>`,
  });
  const forClass =
    classes.length > 2
      ? ", mean of the classes"
      : defined(positive) && [", class ", userText(positive)];

  caption("#roc", roc, [`AUC ${figure(metrics.roc_auc)}`, forClass]);
  plot(
    find("#roc"),
    roc && [curve(roc.fpr, roc.tpr, area(roc, "false positive rate", "true positive rate"))],
    unitSquare("False positive rate", "True positive rate", [guide(0, 0, 1, 1)]),
    why.roc,
  );

  caption("#pr", pr, `average precision ${figure(metrics.average_precision)}`);
  plot(
    find("#pr"),
    pr && [curve(pr.recall, pr.precision, area(pr, "recall", "precision"))],
    unitSquare("Recall", "Precision", []),
    why.pr,
  );

  caption("#calibration", calibration, `error ${figure(metrics.ece)}`);
  const most = calibration && Math.max(...calibration.count);
  const bins =
    calibration &&
    curve(calibration.predicted, calibration.observed, {
      mode: "lines+markers",
      marker: {
        size: calibration.count.map((rows) => 4 + 9 * Math.sqrt(rows / most)),
        opacity: 1,
        line: { width: 0 },
      },
      cliponaxis: false,
      text: calibration.count.map(count),
      hovertemplate: "predicted %{x:.3f}<br>observed %{y:.3f}<br>%{text} outcomes<extra></extra>",
    });
  plot(
    find("#calibration"),
    bins && [bins],
    unitSquare("Predicted probability", "Observed rate", [guide(0, 0, 1, 1)]),
    why.calibration,
  );
}

/** A history point is [position, outcomes], then value, low and high of each headline metric. */
const figuresAt = (point, metricIndex) => point.slice(2 + 3 * metricIndex, 5 + 3 * metricIndex);

/** One closed outline for each unbroken run of intervals, so that a gap stays a gap. */
function band(x, figures) {
  const runs = [[]];
  figures.forEach(([, low, high], at) =>
    defined(low) ? runs.at(-1).push([x[at], low, high]) : runs.push([]),
  );
  const outline = runs
    .filter((run) => run.length)
    .flatMap((run) => [
      ...run.map(([at, , high]) => [at, high]),
      ...run.toReversed().map(([at, low]) => [at, low]),
      [null, null],
    ]);
  return {
    x: outline.map(([at]) => at),
    y: outline.map(([, value]) => value),
    mode: "none",
    fill: "toself",
    fillcolor: color("band"),
    hoverinfo: "skip",
  };
}

/** Shade the stretch of the chart during which each quality alert was active. */
function alertSpans(alerts, byRows, first, last, place) {
  return alerts.flatMap((alert) => {
    const from = byRows ? alert.fired_at_outcome : alert.fired_at;
    const to = (byRows ? alert.resolved_at_outcome : alert.resolved_at) ?? last;
    if (alert.kind !== "quality" || !defined(from) || to < first || from > last) return [];
    const ends = { x0: place(Math.max(from, first)), x1: place(Math.min(to, last)) };
    return {
      type: "rect",
      ...ends,
      yref: "paper",
      y0: 0,
      y1: 1,
      fillcolor: color("bad-band"),
      line: { width: 0 },
      layer: "below",
    };
  });
}

function drawHistory({ overview, model, history, window }, metric) {
  const card = find("#history");
  const { points } = history;
  const byRows = history.axis === "rows";
  const place = byRows ? (position) => position : wallClock;
  const x = points.map(([position]) => place(position));
  const figures = points.map((point) => figuresAt(point, overview.headline.indexOf(metric)));
  const values = figures.map(([value]) => value);
  const baseline = model.baselines[metric];
  const scope = report
    ? `every ${history.every}`
    : window === "all"
      ? "since the start"
      : `rolling ${window}`;
  fill(card.querySelector("h2"), overview.catalogue[metric].title);
  fill(card.querySelector(".head p"), `${scope}, with its 95% interval`);
  if (!values.some(defined)) {
    plot(card, null, null, "It has been undefined all this time.");
    return;
  }
  const last = points.at(-1)[0];
  const first = report ? points[0][0] : Math.min(points[0][0], last - 30);
  const shapes = alertSpans(model.alerts, byRows, first, last, place);
  if (defined(baseline)) {
    const label = {
      text: "\u00a0baseline",
      textposition: "end",
      xanchor: "left",
      yanchor: "middle",
      font: { size: 11, color: color("muted") },
    };
    shapes.push(guide(0, baseline, 1, baseline, { xref: "paper", label }));
  }
  const alone = (at) => !defined(values[at - 1]) && !defined(values[at + 1]);
  const line = curve(x, values, {
    mode: "lines+markers",
    marker: {
      size: values.map((_, at) => (alone(at) || (report && values.length <= 60) ? 6 : 0)),
      opacity: 1,
      line: { width: 0 },
    },
    text: points.map(
      (point, at) =>
        `${interval(defined(figures[at][1]) && figures[at].slice(1))}<br>${counted(point[1], "outcome")}`,
    ),
    hovertemplate: "%{x}<br><b>%{y:.4f}</b>  %{text}<extra></extra>",
    cliponaxis: false,
  });
  const xaxis = axis({
    type: byRows ? "linear" : "date",
    showgrid: false,
    nticks: card.clientWidth < 500 ? 4 : 7,
    range: first < last ? [place(first), place(last)] : undefined,
    title: report ? axisTitle(byRows ? "Outcomes" : "Prediction time (UTC)") : undefined,
    tickformat: report ? undefined : last - first < 600 ? "%H:%M:%S" : "%H:%M",
  });
  const margin = { ...MARGIN, r: defined(baseline) ? 60 : MARGIN.r };
  plot(card, [band(x, figures), line], {
    xaxis,
    yaxis: axis({ nticks: 6 }),
    shapes,
    margin,
    hovermode: "closest",
    hoverdistance: -1,
  });
}
