// The views of an HTML report, which holds its data and its chart library as gzip in base64.

const isReport = () => Boolean(document.getElementById("data"));

function unpack(id) {
  const packed = atob(document.getElementById(id).textContent);
  const octets = new Uint8Array(packed.length).map((_, at) => packed.charCodeAt(at));
  const stream = new Blob([octets]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).text();
}

function reportView({ overview, models }) {
  const asked = choices();
  const metric = Object.hasOwn(overview.catalogue, asked.get("metric"))
    ? asked.get("metric")
    : overview.headline[0];
  const chosen = models.find(({ model }) => model.name === asked.get("model")) ?? models[0];
  if (!chosen) return { overview, metric };
  const periodOf = ({ timeline }) =>
    timeline?.periods.find((each) => spanText(spanOf(each)) === asked.get("period"));
  const period = periodOf(chosen);
  const compared = models.map((each) => [
    each.model.name,
    (period ? periodOf(each) : each.total)?.metrics[metric],
  ]);
  const shown = { model: chosen.model.name, window: "all", metric };
  shown.period = period && asked.get("period");
  const unknown = [...asked].filter(
    ([key, name]) => Object.hasOwn(shown, key) && shown[key] !== name,
  );
  return {
    overview,
    unknown,
    metric,
    compared,
    ...chosen,
    windows: ["all"],
    window: "all",
    period: period && spanOf(period),
    result: period ?? chosen.total,
  };
}

async function followReport(show) {
  const report = JSON.parse(await unpack("data"));
  const load = () => show(reportView(report));
  addEventListener("hashchange", load);
  load();
}
