// Start the page: feed views to the panels, and say in the header how fresh they are.

function showFreshness(fault) {
  const asOf = shownView && `${moment(shownView.overview.time)} (${zone.name})`;
  document.body.classList.toggle("stale", Boolean(fault));
  if (isReport()) fill(find("#freshness"), `Report of ${asOf}`);
  else if (fault)
    fill(find("#freshness"), el("span.dot.bad"), fault, asOf && `; these figures are from ${asOf}`);
  else fill(find("#freshness"), el("span.dot.good"), `Live, as of ${asOf}`);
}

function show(view) {
  showView(view);
  showFreshness(view.stalled && "The monitor has stopped reading");
}

followTheme();
addEventListener("resize", redraw);
if (isReport()) await followReport(show);
else followMonitor(show, () => showFreshness("The monitor does not answer"));
loadChartLibrary();
