// Why a view is empty, and whatever else the reader should know before trusting it.

/** Where the address names something that does not exist, say what is shown instead. */
function unknownChoices(view) {
  if (!view.model) return [];
  const shown = { model: view.model.name, window: view.window, metric: view.metric };
  return view.unknown.map(([kind, name]) =>
    kind === "period"
      ? "The period in this link does not exist here."
      : `There is no ${kind} named “${name}”, so ${shown[kind]} is shown instead.`,
  );
}

function partialData(view) {
  const { result } = view;
  if (!result) return [];
  const labelled = defined(result.label_coverage) ? percent(result.label_coverage) : "some";
  return [
    defined(result.since) &&
      `This window has been filling only since ${moment(result.since)}, so it lacks earlier outcomes.`,
    isProvisional(result) &&
      `This period is provisional: ${labelled} of its predictions have a label, and more are due.`,
  ];
}

addPanel((view) => {
  const { overview, model, result } = view;
  const empty = overview.empty ?? result.empty;
  const paragraph = (text) => el("p", inOurZone(text));
  find("#empty").hidden = !empty;
  fill(find("#empty"), empty && [el("h2", empty[0]), empty.slice(1).map(paragraph)]);
  const problems = model ? overview.sources.filter(({ problem }) => problem) : [];
  const all = [
    ...unknownChoices(view),
    ...partialData(view),
    ...problems.map(({ name, problem }) => `${name}: ${problem}`),
    ...overview.notes,
    ...(model?.notes ?? []),
    ...(result?.notes ?? []),
  ];
  const notes = new Set(all.filter((text) => text && !empty?.includes(text)));
  find("#notes").hidden = !notes.size;
  fill(find("#notes"), [...notes].map(paragraph));
});
