// The list of models, with those that need attention first, and the tab's title.

const list = find("#models");

addPanel(({ overview, model, compared, metric }) => {
  const isAlerting = overview.models.some(({ tone }) => tone === "bad");
  document.title = `${isAlerting ? "(alert) " : ""}${model ? `${model.name} · ` : ""}streameval`;
  const values = new Map(compared);
  const buttons = overview.models.map(({ name, tone, state }) =>
    el(
      `button.${tone}`,
      pickable("model", name, model.name),
      el("span.dot", { role: "img", "aria-label": state, title: state }),
      userText(name),
      el("span.muted", figure(values.get(name))),
      ["bad", "warn"].includes(tone) && el("span.state", state),
    ),
  );
  fill(list, el("h2", el("span", "Models"), el("span", overview.catalogue[metric].title)), buttons);
});

onPick(list, "model", (model) => choose({ model, period: null, range: null, class: null }));
