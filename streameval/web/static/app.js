// Ties the views to their data: embedded in a report, or fetched from the monitor.
// The reader's choices live in the address, so that a link opens the same view.

const report = find("#data") && JSON.parse(find("#data").textContent);
const MAX_WINDOW_BUTTONS = 8;
const RETRY_SECONDS = 2;
const STATES = {
  alert: ["bad", "Alert"],
  steady: ["good", "No active alert"],
  unjudged: ["plain", "No baseline"],
};

const choices = () => new URLSearchParams(location.hash.slice(1));
let shown = null;
let request = null;
let timer = null;

function remember(changes) {
  const hash = `#${new URLSearchParams({ ...Object.fromEntries(choices()), ...changes })}`;
  if (hash !== location.hash) history.replaceState(null, "", hash);
}

function choose(changes) {
  remember(changes);
  load();
}

function reportView() {
  const { overview, models } = report;
  const chosen = models.find(({ model }) => model.name === choices().get("model")) ?? models[0];
  if (!chosen) return { overview };
  const [window] =
    chosen.windows.find(([name]) => name === choices().get("window")) ?? chosen.windows[0];
  const across = (key) =>
    models.map(({ model, results }) => [model.name, results[window]?.metrics[key]]);
  const compared = Object.fromEntries(overview.headline.map((key) => [key, across(key)]));
  return { overview, ...chosen, compared, window, result: chosen.results[window] };
}

async function fetchView(signal) {
  const response = await fetch(`api/page?${choices()}`, { signal });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

async function load() {
  if (report) {
    show(reportView());
    return;
  }
  clearTimeout(timer);
  request?.abort();
  // A hidden tab asks for nothing, and so costs the monitor nothing.
  if (document.hidden && shown) return;
  const { signal } = (request = new AbortController());
  const view = await fetchView(AbortSignal.any([signal, AbortSignal.timeout(30_000)])).catch(
    () => null,
  );
  if (signal.aborted) return;
  timer = setTimeout(load, 1000 * (view?.refresh_seconds ?? RETRY_SECONDS));
  document.body.classList.toggle("stale", !view);
  if (!view) {
    const since = shown ? `; these figures are from ${moment(shown.overview.time)}` : "";
    fill(find("#freshness"), el("span.dot.bad"), `The monitor does not answer${since}`);
    return;
  }
  // Defaults are kept once they show something, or the view would change under the reader.
  for (const [key, value] of [
    ["model", view.model?.name],
    ["window", view.window],
  ]) {
    if (view.result?.outcomes && !choices().has(key)) remember({ [key]: value });
  }
  show(view);
}

function drawModels({ overview, model, compared }, metric) {
  const nav = find("#models");
  const values = new Map(compared?.[metric]);
  nav.hidden = overview.models.length < 2;
  const urgent = overview.models.toSorted(
    (a, b) => (b.state === "alert") - (a.state === "alert") || COLLATOR.compare(a.name, b.name),
  );
  const buttons = urgent.map(({ name, state }) => {
    const [tone, meaning] = STATES[state];
    return el(
      "button",
      pickable(name, model.name),
      el(`span.dot.${tone}`, { role: "img", "aria-label": meaning, title: meaning }),
      userText(name),
      el("span.muted", figure(values.get(name))),
    );
  });
  fill(nav, el("h2", el("span", "Models"), el("span", overview.catalogue[metric].title)), buttons);
}

function drawTitle({ overview, model, windows, window }) {
  const [tone, meaning] = STATES[overview.models.find(({ name }) => name === model.name).state];
  const lastOutcome = !report && defined(model.last_outcome_time);
  const facts = [
    lastOutcome &&
      `last outcome ${duration(Math.max(0, Math.round(overview.time - model.last_outcome_time)))} ago`,
    model.pending > 0 && `${count(model.pending)} awaiting a label`,
    defined(model.label_coverage) && `label coverage ${percent(model.label_coverage)}`,
  ];
  fill(
    find("#heading"),
    el("h1", userText(model.name), el(`span.pill.${tone}`, meaning)),
    el("p.muted", facts.filter(Boolean).join(" · ")),
  );
  const label = report ? "Period" : "Window";
  const listed = report || windows.length > MAX_WINDOW_BUTTONS;
  const picker = listed
    ? el(
        "select",
        { "aria-label": label },
        windows.map(([value, text]) => el("option", { value }, text)),
      )
    : segmented(label, windows, window);
  fill(find("#windows"), windows.length > 1 && [el("span.muted", label), picker]);
  if (listed && windows.length > 1) find("#windows select").value = window;
}

function drawNotices({ overview, model, result }) {
  const empty = overview.empty ?? result.empty;
  find("#empty").hidden = !empty;
  fill(find("#empty"), empty && [el("h2", empty[0]), empty.slice(1).map((text) => el("p", text))]);
  const problems = model ? overview.sources.filter(({ problem }) => problem) : [];
  const notes = new Set([
    ...problems.map(({ name, problem }) => `${name}: ${problem}`),
    ...overview.notes,
    ...(model?.notes ?? []),
    ...(result?.notes ?? []),
  ]);
  empty?.forEach((text) => notes.delete(text));
  find("#notes").hidden = !notes.size;
  fill(
    find("#notes"),
    [...notes].map((note) => el("p", note)),
  );
}

function show(view) {
  shown = view;
  const { overview, model, result, history } = view;
  const metric =
    overview.headline.find((key) => key === choices().get("metric")) ?? overview.headline[0];
  const filled = Boolean(result && !result.empty);
  const alerting = overview.models.some(({ state }) => state === "alert");
  document.title = `${alerting ? "(alert) " : ""}${model ? `${model.name} · ` : ""}streameval`;
  if (report) fill(find("#freshness"), `Report of ${moment(overview.time)}`);
  else if (!document.body.classList.contains("stale"))
    fill(find("#freshness"), el("span.dot.good"), `Live, as of ${moment(overview.time)}`);
  find("#title").hidden = !model;
  find("#tiles").hidden = find("#detail").hidden = !filled;
  find("#course").hidden = !(
    filled ||
    model?.alerts.length ||
    history?.points.some((point) => point.slice(2).some(defined))
  );
  drawModels(view, metric);
  drawNotices(view);
  drawOutlook(view);
  drawPipeline(view);
  if (!model) return;
  drawTitle(view);
  drawAlerts(view);
  const ranges = Object.keys(history.ranges ?? {}).map((name) => [name, name]);
  fill(find("#ranges"), ranges.length > 0 && segmented("History shown", ranges, history.range));
  // A report has a history only if it has periods.
  find("#history").hidden = !history.points.length;
  drawHistory(view, metric);
  if (!filled) return;
  drawTiles(view, metric);
  drawCurves(result);
  drawConfusion(result);
  drawTables(view);
}

const redraw = () => shown && show(shown);
const systemDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  document.documentElement.dataset.theme =
    choices().get("theme") ?? (systemDark.matches ? "dark" : "light");
  redraw();
}

find("#theme").addEventListener("click", () => {
  remember({ theme: document.documentElement.dataset.theme === "dark" ? "light" : "dark" });
  applyTheme();
});
onPick(find("#models"), (model) => choose({ model }));
onPick(find("#windows"), (window) => choose({ window }));
onPick(find("#ranges"), (range) => choose({ range }));
onPick(find("#tiles"), (metric) => {
  choose({ metric });
  redraw();
});
find("#windows").addEventListener("change", (event) => choose({ window: event.target.value }));
systemDark.addEventListener("change", applyTheme);
addEventListener("resize", redraw);
addEventListener("hashchange", load);
document.addEventListener("visibilitychange", load);
applyTheme();
load();
