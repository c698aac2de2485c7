// The views of a running monitor, fetched again and again.

const REFRESH_SECONDS = 1;
const SLOW_SECONDS = 4;
const GIVE_UP_SECONDS = 30;

async function fetchJson(path, query, signal) {
  const given = Object.entries(query).filter(([, value]) => defined(value));
  const response = await fetch(`${path}?${new URLSearchParams(given)}`, { signal });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

function timelineQuery({ model, metric }) {
  const range = choices().get("range");
  return { model: model.name, metric, range: RANGE_PRESETS.get(range) ?? range };
}

/** Call `show` with each view, and `showSilence` when the monitor is late with one. */
function followMonitor(show, showSilence) {
  let request = null;
  let timers = [];
  let last = null;
  const later = (seconds, action) => timers.push(setTimeout(action, 1000 * seconds));

  async function refresh(signal) {
    const keys = ["model", "window", "metric", "period"];
    const query = Object.fromEntries(keys.map((key) => [key, choices().get(key)]));
    const view = await fetchJson("api/page", query, signal);
    cancelTimers();
    later(GIVE_UP_SECONDS, load);
    // The figures are shown at once, beside the chart that was there, as a chart takes longer.
    const isSameChart = last?.model?.name === view.model?.name && last?.metric === view.metric;
    last = { ...view, timeline: isSameChart ? last.timeline : undefined };
    // A default is kept once it shows something, or the view would change under the reader.
    if (view.result?.outcomes)
      remember({ model: query.model ?? view.model.name, window: query.window ?? view.window });
    show(last);
    if (!view.model) return;
    later(2 * SLOW_SECONDS, showSilence);
    last = { ...view, timeline: await fetchJson("api/page/timeline", timelineQuery(view), signal) };
    show(last);
  }

  function cancelTimers() {
    timers.forEach(clearTimeout);
    timers = [];
  }

  async function load() {
    cancelTimers();
    request?.abort();
    // A hidden tab asks for nothing, and so costs the monitor nothing.
    if (document.hidden && last) return;
    const { signal } = (request = new AbortController());
    later(SLOW_SECONDS, showSilence);
    later(GIVE_UP_SECONDS, load);
    await refresh(signal).catch(() => signal.aborted || showSilence());
    if (signal.aborted) return;
    cancelTimers();
    later(REFRESH_SECONDS, load);
  }

  addEventListener("hashchange", load);
  document.addEventListener("visibilitychange", load);
  load();
}
