// The reader's threshold, which the curves mark too. It stays put while live figures change.

let chosenCut = {};

/** Choose a class of the model shown and, if given, its threshold. */
function chooseCut(name, threshold) {
  chosenCut = { model: shownView.model.name, name, threshold };
  dispatchEvent(new Event("cutchange"));
}

/** One class's cuts with their rates, and the place of the chosen one. Null without scores. */
function cutInView({ model, result }) {
  const chosen = chosenCut.model === model.name ? chosenCut : {};
  const cuts = result.cuts.find(({ name }) => name === chosen.name) ?? result.cuts[0];
  if (!cuts) return null;
  const distances = cuts.thresholds.map((each) => Math.abs(each - chosen.threshold));
  const isMoved = cuts.name === chosen.name && defined(chosen.threshold);
  return {
    ...cuts,
    at: isMoved ? distances.indexOf(Math.min(...distances)) : cuts.start,
    recall: cuts.true.map((tp) => tp / cuts.positives),
    fpr: cuts.false.map((fp) => fp / cuts.negatives),
    precision: cuts.true.map((tp, at) => tp / (tp + cuts.false[at])),
  };
}

/** For a panel inside #detail that is also drawn whenever the threshold moves. */
function addCutPanel(draw) {
  addDetailPanel(draw);
  addEventListener("cutchange", () => draw(shownView));
}
