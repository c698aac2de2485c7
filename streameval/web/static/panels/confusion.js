// The confusion matrix.

const card = find("#confusion");
// Column names that are longer in all are replaced by letters, which the rows also show.
const MAX_HEADER_CHARACTERS = 44;

function cell(value, share, tone, classes, title) {
  const isShort = count(value).length <= (classes > 8 ? 4 : classes > 4 ? 6 : 9);
  return el(
    `td.${value ? tone : "zero"}`,
    {
      title: `${title}: ${count(value)} (${percent(share)} of the row)`,
      style: { "--share": Math.sqrt(share) },
    },
    isShort ? count(value) : COMPACT.format(value),
  );
}

addDetailPanel(({ result }) => {
  // Tags are not confused with each other.
  card.hidden = result.multilabel;
  const { names, others, counts } = result.matrix;
  const labels = others ? [...names, `${count(others)} others`] : names;
  const room = MAX_HEADER_CHARACTERS / labels.length;
  const isLettered = labels.length > 2 && names.some((name) => name.length > room);
  const key = (at) => el("span.key", String.fromCharCode(65 + at));
  const isNamed = (at) => at < names.length;
  const rows = counts.map((row, truth) => {
    const cells = row.map((value, predicted) => {
      // Among the other classes, right and wrong predictions are mixed, so that cell has no colour.
      const tone = truth !== predicted ? "wrong" : isNamed(truth) ? "right" : "mixed";
      const title = `true ${labels[truth]}, predicted ${labels[predicted]}`;
      return cell(value, value / (sum(row) || 1), tone, labels.length, title);
    });
    const name = isNamed(truth) ? classButton(labels[truth]) : el("i", labels[truth]);
    return el("tr", el("th", { scope: "row" }, el("div", name, isLettered && key(truth))), cells);
  });
  const header = (label, at) =>
    isLettered ? key(at) : isNamed(at) ? userText(label) : el("i", "rest");
  const head = labels.map((label, at) =>
    el("th", { scope: "col", title: label }, header(label, at)),
  );
  caption(
    card,
    others > 0 && `the ${names.length} most confused classes; `,
    "truth down, prediction across",
  );
  fillBody(
    card,
    el(
      labels.length > 4 ? "table.matrix.wide" : "table.matrix",
      { style: { "--numbers": labels.length } },
      el("thead", el("tr", el("td.corner"), head)),
      el("tbody", rows),
    ),
  );
});
