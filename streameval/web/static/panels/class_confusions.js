// What one class is confused with. A click on a class's name, in any panel, opens it.

const card = find("#class");
const LISTED = 8;

/** `cells` are [other class, count]; `total` also counts those that the view left out. */
function confusionTable(title, cells, total, none) {
  if (!total) return el("p.muted", none);
  const listed = cells.sort((a, b) => b[1] - a[1]).slice(0, LISTED);
  const rest = total - sum(listed.map(([, rows]) => rows));
  const row = (name, rows) => [name, shareCell(rows / total, "bad"), count(rows)];
  const rows = listed.map(([name, each]) => row(classButton(name), each));
  if (rest > 1e-4 * total) rows.push(row(el("i", "other classes"), rest));
  return el("div", table([title, "Share", "Count"], rows));
}

function confusions(name, { classes, class_count, mistakes }) {
  const figures = classes.find(([each]) => each === name);
  if (!figures) {
    const isCut = classes.length < class_count;
    return el(
      "p.why",
      isCut ? "Only the weakest classes are kept here." : "It does not occur here.",
    );
  }
  const [, support, precision, recall, , falsePositives, falseNegatives, auc, ap] = figures;
  const others = (own, other) =>
    mistakes.filter((m) => m[own] === name).map((m) => [m[other], m[2]]);
  return [
    el(
      "dl.facts",
      fact("Support", count(support)),
      fact("Recall", figure(recall)),
      fact("Precision", figure(precision)),
      defined(auc) && [fact("AUC", figure(auc)), fact("Average precision", figure(ap))],
    ),
    el(
      "div.row.halves",
      confusionTable(
        "When it is missed, the prediction is",
        others(0, 1),
        falseNegatives,
        "It is never missed.",
      ),
      confusionTable(
        "When it is wrongly predicted, the truth is",
        others(1, 0),
        falsePositives,
        "It is never wrongly predicted.",
      ),
    ),
  ];
}

addDetailPanel(({ result }) => {
  const name = choices().get("class");
  card.hidden = !defined(name);
  if (card.hidden) return;
  fill(card.querySelector("h2"), "Class ", userText(name));
  fillBody(card, confusions(name, result));
});

onPick(find("main"), "class", (name) => {
  choose({ class: name });
  redraw();
  card.focus({ preventScroll: true });
  card.scrollIntoView({ block: "nearest" });
});
onPick(card, "close", () => {
  choose({ class: null });
  redraw();
});
