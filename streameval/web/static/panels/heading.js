// The model's name and state, what was evaluated, and the window or period that is shown.

const picker = find("#windows");

function facts({ overview, model, timeline }) {
  const age = Math.max(0, Math.round(overview.time - model.last_outcome_time));
  return [
    isReport() && timeline?.axis === "time" && timeline.home && timeSpanName(...timeline.home),
    !isReport() && defined(model.last_outcome_time) && `last outcome ${duration(age)} ago`,
    model.pending > 0 && `${count(model.pending)} awaiting a label`,
    defined(model.label_coverage) && `label coverage ${percent(model.label_coverage)}`,
  ].filter(Boolean);
}

function options({ model }) {
  const given = Object.entries(model.options).flatMap(([flag, values]) =>
    values.map((value) => [" ", el("code", `${flag} ${value}`)]),
  );
  return given.length > 0 && el("p.muted", { id: "options" }, "Evaluated with", given);
}

const windowName = (name) => name.replace(/(\d+)rows/, (_, rows) => `${count(+rows)} rows`);

function windowPicker({ windows, window, period }) {
  const named = windows.map((name) => [name, name === "all" ? "All" : windowName(name)]);
  if (windows.length < 2) return null;
  return [el("span.muted", "Window"), segmented("Window", "window", named, period ? null : window)];
}

function periodPicker(view) {
  const { period, timeline } = view;
  if (!period) return null;
  const periods = timeline?.periods ?? [];
  const button = (label, text, value, disabled) =>
    el(
      "button",
      { ...pickable("period", value), "aria-label": label, title: label, disabled },
      text,
    );
  const step = (label, text, to) => button(label, text, to && spanText(spanOf(to)), to ? null : "");
  const previous = periods.findLast(({ end }) => end <= period[0]);
  const next = periods.find(({ start }) => start >= period[1]);
  return el(
    "div.segmented",
    { id: "period", role: "group", "aria-label": "Period" },
    step("Previous period", "‹", previous),
    el("b", periodName(axisOf(view), period)),
    step("Next period", "›", next),
    button("Close the period", "×", ""),
  );
}

function scope(view) {
  if (view.period) return periodName(axisOf(view), view.period);
  const { window } = view;
  return window === "all" ? "all outcomes" : `the last ${windowName(window)}`;
}

addPanel((view) => {
  const { overview, model } = view;
  find("#title").hidden = !model;
  if (!model) return;
  const { tone, state } = overview.models.find(({ name }) => name === model.name);
  fill(
    find("#heading"),
    el("h1", userText(model.name), el(`span.pill.${tone}`, state)),
    el("p.muted", facts(view).join(" · ")),
    options(view),
  );
  fill(picker, windowPicker(view), periodPicker(view));
  fill(find("#scope"), `In detail: ${scope(view)}`);
});

onPick(picker, "window", (window) => choose({ window, period: null }));
onPick(picker, "period", (period) => choose({ period: period || null }));
