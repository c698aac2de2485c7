// A threshold to move, the matrix at that cut, and the cheapest cut for the costs of the errors.

const card = find("#threshold");
const [picker, slider, falseCost, missCost] = ["select", "#cut", "#fp-cost", "#fn-cost"].map(
  (selector) => card.querySelector(selector),
);
let shown = null;
// The reader's threshold, which stays put while live figures change. It is for one model and class.
let chosen = { owner: null, threshold: null };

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
      el("tr", el("td.corner"), heading("col", "Flagged"), heading("col", "Not flagged")),
    ),
    el(
      "tbody",
      el("tr", heading("row", "Positive"), cell("right", tp, fn), cell("wrong", fn, tp)),
      el("tr", heading("row", "Negative"), cell("wrong", fp, tn), cell("right", tn, fp)),
    ),
  );
}

function drawCurve(id, [xTitle, x], [yTitle, y], at) {
  const side = (title) => axis({ title: axisTitle(title), range: [-0.03, 1.03], dtick: 0.25 });
  const point = { mode: "markers", marker: { size: 10, color: color("text") } };
  const layout = { xaxis: side(xTitle), yaxis: side(yTitle) };
  plot(find(id), [curve(x, y), curve([x[at]], [y[at]], point)], layout);
}

function draw({ model, result: { cuts: classes = [] } }) {
  card.hidden = !classes.length;
  if (card.hidden) return;
  const picked = picker.value;
  const cuts = classes.find(({ name }) => name === picked) ?? classes[0];
  fill(
    picker,
    classes.map(({ name }) => el("option", { value: name }, name)),
  );
  Object.assign(picker, { value: cuts.name, hidden: classes.length < 2 });
  const owner = JSON.stringify([model.name, cuts.name]);
  const last = cuts.thresholds.length - 1;
  const distances = cuts.thresholds.map((each) => Math.abs(each - chosen.threshold));
  const at = chosen.owner === owner ? distances.indexOf(Math.min(...distances)) : cuts.start;
  shown = { cuts, owner };
  // Thresholds fall, and the slider rises to the right.
  Object.assign(slider, { max: last, value: last - at });
  slider.setAttribute("aria-valuetext", cuts.thresholds[at]);
  const recall = cuts.true.map((tp) => tp / cuts.positives);
  const fpr = cuts.false.map((fp) => fp / cuts.negatives);
  const precision = cuts.true.map((tp, each) => tp / (tp + cuts.false[each]));
  const cells = cellsAt(cuts, at);
  caption(card, "class ", userText(cuts.name), " is flagged from this score upwards");
  fill(
    card.querySelector(".facts"),
    fact("Threshold", String(cuts.thresholds[at])),
    fact("Precision", figure(precision[at])),
    fact("Recall", figure(recall[at])),
    fact("False positive rate", figure(fpr[at])),
    fact("Flagged", percent((cells.tp + cells.fp) / (cuts.positives + cuts.negatives))),
  );
  fill(find("#cut-matrix"), matrix(cells));
  fill(find("#cut-advice"), advice(cuts, at));
  drawCurve("#cut-roc", ["False positive rate", fpr], ["Recall", recall], at);
  drawCurve("#cut-pr", ["Recall", recall], ["Precision", precision], at);
}

function moveTo(at) {
  chosen = { owner: shown.owner, threshold: shown.cuts.thresholds[at] };
  draw(shownView);
}

addDetailPanel(draw);
slider.addEventListener("input", () => moveTo(slider.max - slider.value));
onPick(card, "cheapest", () => hasCosts() && moveTo(cheapest(shown.cuts)));
for (const input of [picker, falseCost, missCost])
  input.addEventListener("input", () => draw(shownView));
