// Charts. plotly.js reads markup in labels, so it is given numbers and our own words only. The
// only tag in them is <br>: any other makes it write a style attribute, against the policy.

const drawnCharts = new WeakMap();

const color = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** The library is large, so the figures and alerts are shown before it is loaded. */
async function loadChartLibrary() {
  const script = document.createElement("script");
  if (isReport()) script.text = await unpack("plotly");
  else Object.assign(script, { src: "plotly.min.js", onload: redraw });
  document.head.append(script);
  redraw();
}

const axis = (options) => ({
  gridcolor: color("grid"),
  zeroline: false,
  fixedrange: true,
  automargin: true,
  ticklabelstandoff: 5,
  ...options,
});

const curve = (x, y, options) => ({
  x,
  y,
  mode: "lines",
  line: { color: color("accent"), width: 2 },
  ...options,
});

const guide = (x0, y0, x1, y1, options) => ({
  type: "line",
  ...{ x0, y0, x1, y1 },
  line: { color: color("muted"), width: 1, dash: "4px,4px" },
  ...options,
});

/** Draw a card's chart or, with no traces, say why there is none. */
function plot(card, traces, layout, why) {
  const chart = card.querySelector(".chart");
  const reason = card.querySelector(".why");
  chart.hidden = !traces;
  reason.hidden = Boolean(traces);
  fill(reason, traces ? null : why);
  if (!traces || !window.Plotly?.react) return;
  const whole = {
    width: chart.clientWidth,
    height: chart.clientHeight,
    margin: { l: 40, r: 10, t: 6, b: 24 },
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
    ...layout,
  };
  const drawing = JSON.stringify([traces, whole]);
  if (drawnCharts.get(chart) === drawing) return;
  drawnCharts.set(chart, drawing);
  Plotly.react(chart, traces, whole, { displayModeBar: false, staticPlot: !whole.hovermode });
}
