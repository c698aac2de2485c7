// A threshold to move, the matrix at that cut, and the cheapest cut for the costs of the errors.

const card = find("#threshold");
const [picker, slider, falseCost, missCost] = ["select", "#cut", "#fp-cost", "#fn-cost"].map(
  (selector) => card.querySelector(selector),
);

function cellsAt(cuts, at) {
  const [tp, fp] = [cuts.true[at], cuts.false[at]];
  return { tp, fp, fn: Math.max(cuts.positives - tp, 0), tn: Math.max(cuts.negatives - fp, 0) };
}

const costOf = ({ fp, fn }) => fp * falseCost.valueAsNumber + fn * missCost.valueAsNumber;
const hasCosts = () => falseCost.validity.valid && missCost.validity.valid;

function cheapest(cuts) {
  const costs = cuts.thresholds.map((_, at) => costOf(cellsAt(cuts, at)));
  return costs.indexOf(Math.min(...costs));
}

function advice(cuts, at) {
  if (!hasCosts()) return "Give both costs, as 0 or more.";
  const best = cheapest(cuts);
  const [least, here] = [best, at].map((each) => costOf(cellsAt(cuts, each)));
  const none = cuts.positives * missCost.valueAsNumber;
  return [
    `This cut costs ${count(here)}. The cheapest, ${cuts.thresholds[best]}, costs ${count(least)}.`,
    none < least && ` Flagging nothing costs less still: ${count(none)}.`,
  ];
}

function matrix({ tp, fp, fn, tn }) {
  const cell = (tone, value, other) =>
    el(`td.${tone}`, { style: { "--share": Math.sqrt(value / (value + other)) } }, count(value));
  const heading = (scope, text) => el("th", { scope }, text);
  return el(
    "table.matrix",
    { style: { "--numbers": 2 } },
    el(
      "thead",
      el("tr", el("td.corner"), heading("col", "Not flagged"), heading("col", "Flagged")),
    ),
    el(
      "tbody",
      el("tr", heading("row", "Negative"), cell("right", tn, fp), cell("wrong", fp, tn)),
      el("tr", heading("row", "Positive"), cell("wrong", fn, tp), cell("right", tp, fn)),
    ),
  );
}

function draw(view) {
  const cuts = cutInView(view);
  card.hidden = !cuts;
  if (!cuts) return;
  const { name, at, thresholds } = cuts;
  fill(
    picker,
    view.result.cuts.map((each) => el("option", { value: each.name }, each.name)),
  );
  Object.assign(picker, { value: name, hidden: view.result.cuts.length < 2 });
  // Thresholds fall, and the slider rises to the right.
  Object.assign(slider, { max: thresholds.length - 1, value: thresholds.length - 1 - at });
  slider.setAttribute("aria-valuetext", thresholds[at]);
  const cells = cellsAt(cuts, at);
  const meaning = " is flagged from this score upwards, marked by a dot on its curves";
  caption(card, "class ", userText(name), meaning);
  fill(
    card.querySelector(".facts"),
    fact("Threshold", String(thresholds[at])),
    fact("Precision", figure(cuts.precision[at])),
    fact("Recall", figure(cuts.recall[at])),
    fact("False positive rate", figure(cuts.fpr[at])),
    fact("Flagged", percent((cells.tp + cells.fp) / (cuts.positives + cuts.negatives))),
  );
  fill(find("#cut-matrix"), matrix(cells));
  fill(find("#cut-advice"), advice(cuts, at));
}

function moveTo(placeIn) {
  const cuts = cutInView(shownView);
  chooseCut(cuts.name, cuts.thresholds[placeIn(cuts)]);
}

addCutPanel(draw);
slider.addEventListener("input", () => moveTo(() => slider.max - slider.value));
onPick(card, "cheapest", () => hasCosts() && moveTo(cheapest));
picker.addEventListener("input", () => chooseCut(picker.value));
for (const input of [falseCost, missCost]) input.addEventListener("input", () => draw(shownView));
