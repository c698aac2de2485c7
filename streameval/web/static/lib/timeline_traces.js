// The lines and areas of the history chart. Each layer has the name that the legend gives it.

const MAX_DOTTED_PERIODS = 60;
const MIN_VALUE_RANGE = 0.02;
const BAND_REACH = 0.25;
const VOLUME_SHARE = 0.1;

const isProvisional = ({ mature }) => mature === false;

/** Split the periods that pass a test wherever one fails it or is missing. */
function unbrokenRuns(periods, test) {
  const runs = [];
  for (const period of periods.filter(test)) {
    if (runs.at(-1)?.at(-1).end === period.start) runs.at(-1).push(period);
    else runs.push([period]);
  }
  return runs;
}

/** Runs of [x, y] as one trace's coordinates, with a break after each. */
function joined(runs) {
  const points = runs.flatMap((run) => [...run, [null, null]]);
  return { x: points.map(([x]) => x), y: points.map(([, y]) => y) };
}

function areaTrace(periods, endsOf, fillcolor) {
  const outlines = unbrokenRuns(periods, endsOf).map((run) => {
    const edge = (side) => [
      [run[0].start, endsOf(run[0])[side]],
      ...run.map((period) => [period.middle, endsOf(period)[side]]),
      [run.at(-1).end, endsOf(run.at(-1))[side]],
    ];
    return [...edge(1), ...edge(0).reverse()];
  });
  return { ...joined(outlines), mode: "none", fill: "toself", fillcolor };
}

function lineTrace(runs, valueOf, line) {
  const points = runs.map((run) => run.map((period) => [period.middle, valueOf(period)]));
  return { ...joined(points), mode: "lines", line };
}

const dotTrace = (periods, valueOf, marker) => ({
  x: periods.map(({ middle }) => middle),
  y: periods.map(valueOf),
  mode: "markers",
  marker,
});

function volumeTrace(periods) {
  const steps = unbrokenRuns(periods, ({ outcomes }) => outcomes).map((run) => [
    [run[0].start, 0],
    ...run.flatMap(({ start, end, outcomes }) => [start, end].map((x) => [x, outcomes])),
    [run.at(-1).end, 0],
  ]);
  return { ...joined(steps), yaxis: "y2", mode: "none", fill: "toself", fillcolor: color("line") };
}

/** [kind, legend, traces] for each layer that has something to draw, from the back to the front. */
function timelineLayers(periods, metric) {
  const valueOf = ({ metrics }) => metrics[metric];
  const estimateOf = (period) => (isProvisional(period) ? period.estimates[metric] : null);
  const hasValue = (period) => defined(valueOf(period));
  const width = periods.length > 200 ? 1.25 : 2;
  const accent = color("accent");
  const dotted = (runs) =>
    runs.filter((run) => run.length === 1 || periods.length <= MAX_DOTTED_PERIODS).flat();
  const size = periods.length > MAX_DOTTED_PERIODS ? 4 : 6;

  const settled = unbrokenRuns(periods, (period) => hasValue(period) && !isProvisional(period));
  // The provisional line reaches to the settled periods beside it.
  const unsettled = unbrokenRuns(
    periods,
    (period, at) =>
      hasValue(period) && periods.slice(Math.max(at - 1, 0), at + 2).some(isProvisional),
  ).filter((run) => run.some(isProvisional));
  const estimated = unbrokenRuns(periods, (period) => defined(estimateOf(period)));
  const hollow = { size, color: color("card"), line: { color: accent, width: 1.5 } };
  const layers = [
    ["volume", "Outcomes", volumeTrace(periods)],
    ["expected", "Expected", areaTrace(periods, (p) => p.expected[metric], color("expected"))],
    ["interval", "95% interval", areaTrace(periods, (p) => p.intervals[metric], color("band"))],
    [
      "estimate",
      "Estimate without labels",
      lineTrace(estimated, estimateOf, { color: color("estimate"), width, dash: "5px,3px" }),
      dotTrace(dotted(estimated), estimateOf, {
        size: size + 3,
        symbol: "diamond",
        color: color("estimate"),
      }),
    ],
    [
      "provisional",
      "Provisional",
      lineTrace(unsettled, valueOf, { color: accent, width, dash: "2px,3px" }),
      dotTrace(dotted(unsettled).filter(isProvisional), valueOf, hollow),
    ],
    [
      "value",
      null,
      lineTrace(settled, valueOf, { color: accent, width }),
      dotTrace(dotted(settled), valueOf, { size, color: accent }),
    ],
  ];
  return layers
    .filter(([, , first]) => first.x.length)
    .map(([kind, legend, ...traces]) => ({
      kind,
      legend,
      traces: traces.map((trace) => ({ ...trace, name: kind })),
    }));
}

const extremes = (values) =>
  [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));

/** Fits every value and level. A band that is far wider than they vary runs off the chart. */
function valueRange(periods, metric, levels) {
  const values = periods
    .flatMap((p) => [p.metrics[metric], isProvisional(p) ? p.estimates[metric] : null])
    .concat(levels)
    .filter(defined);
  if (!values.length) return [0, 1];
  const [least, most] = extremes(values);
  const reach = Math.max(BAND_REACH * (most - least), MIN_VALUE_RANGE);
  const edges = periods
    .flatMap(({ intervals, expected }) => [intervals[metric], expected[metric]].flat())
    .filter(defined)
    .map((edge) => clamp(edge, least - reach, most + reach));
  const [low, high] = extremes([least, most, ...edges]);
  const margin = Math.max(0.06 * (high - low), (MIN_VALUE_RANGE - (high - low)) / 2);
  return [low - margin, high + margin];
}

function timelineAxes({ axis: kind }, range, values, width) {
  const most = Math.max(3, Math.floor(width / 65));
  const ticks = kind === "time" ? timeTicks(range, most) : null;
  const marks = ticks
    ? { tickvals: ticks.map(([at]) => at), ticktext: ticks.map(([, text]) => text) }
    : { nticks: most, tickformat: ",d" };
  const fixed = { automargin: false, type: "linear" };
  return {
    xaxis: axis({ ...fixed, ...marks, range, showgrid: false, tickangle: 0, anchor: "y2" }),
    yaxis: axis({ ...fixed, range: values, nticks: 6, domain: [VOLUME_SHARE + 0.02, 1] }),
    yaxis2: axis({ ...fixed, visible: false, rangemode: "tozero", domain: [0, VOLUME_SHARE] }),
  };
}
