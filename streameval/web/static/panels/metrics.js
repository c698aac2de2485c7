// Every metric that is defined. A click on one charts it.

const card = find("#metrics");

addDetailPanel(({ overview, result }) => {
  const item = ([key, { title, help }]) => {
    const ends = result.intervals[key];
    return el(
      "div",
      el("dt", el("button.link", { ...pickable("metric", key), title: help }, title)),
      el("dd", { title: ends && `95% interval ${interval(ends)}` }, figure(result.metrics[key])),
    );
  };
  const metrics = Object.entries(overview.catalogue).filter(([key]) =>
    defined(result.metrics[key]),
  );
  fillBody(card, el("dl.metrics", metrics.map(item)));
});

onPick(card, "metric", () => find("#history").scrollIntoView({ block: "nearest" }));
