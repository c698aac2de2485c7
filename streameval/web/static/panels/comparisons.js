// Each candidate against its champion.

const card = find("#comparisons");
const TONES = { better: "good", worse: "bad", equivalent: "plain", undecided: "plain" };

const verdictPill = (verdict) => el(`span.pill.verdict.${TONES[verdict]}`, verdict);

const differenceCells = ({ champion, candidate, difference, interval: ends }) => [
  figure(champion),
  figure(candidate),
  el("b", signed(difference)),
  `${signed(ends[0])} to ${signed(ends[1])}`,
];

function comparison(each, catalogue) {
  const { champion, candidate, verdict, text, basis, notes } = each;
  const differences = (title, rows) =>
    table([title, userText(champion), userText(candidate), "Difference", "95% interval"], rows);
  const metrics = Object.entries(each.metrics).map(([key, metric]) => [
    [catalogue[key].title, metric.verdict !== "undecided" && verdictPill(metric.verdict)],
    ...differenceCells(metric),
  ]);
  const groups = (list) => list.map((group) => [userText(group.name), ...differenceCells(group)]);
  const title = el("span", userText(candidate), " against ", userText(champion));
  return el(
    "article.alert",
    el("h3", verdictPill(verdict), title),
    el("p", text),
    [metrics.length > 0 && basis, ...notes].map((line) => line && el("p.muted", line)),
    differences("Metric", metrics),
    differences("Recall of class", groups(each.classes)),
    differences("Accuracy in", groups(each.slices)),
  );
}

addPanel(({ comparisons = [], overview }) => {
  card.hidden = !comparisons.length;
  caption(card, "over all their time together", !isReport() && "; valid however often you look");
  fillBody(
    card,
    comparisons.map((each) => comparison(each, overview.catalogue)),
  );
});
