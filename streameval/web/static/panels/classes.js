// The table of classes, and the list of mistakes.

const PRINTED_MISTAKES = 50;

const classTable = new TableCard(
  find("#classes"),
  "Classes",
  [
    column("Class", 0, classButton),
    column("Support", 1, count),
    column("Precision", 2, figure),
    column("Recall", 3, figure),
    column("F1", 4, figure),
    column("FP", 5, count),
    column("FN", 6, count),
  ],
  { sort: 4 },
);

const mistakeTable = new TableCard(
  find("#mistakes"),
  "Mistakes",
  [
    column("Truth", 0, classButton),
    column("Prediction", 1, classButton),
    column("Count", 2, count),
  ],
  { names: 2, sort: 2, descending: true, printed: PRINTED_MISTAKES },
);

addDetailPanel(({ model, result }) => {
  const { classes, class_count, mistakes, mistake_count } = result;
  const cut = classes.length < class_count && `the ${count(classes.length)} weakest of `;
  const classCaption = [cut, counted(class_count, "class", "classes")];
  classTable.show(model, classes, classCaption, "There are no predicted classes.");
  // The list only adds something where the matrix leaves classes out.
  find("#mistakes").hidden = result.multilabel || !result.matrix.others;
  const mistakeCaption = mistakes.length < mistake_count && "the commonest of each class";
  mistakeTable.show(model, mistakes, mistakeCaption, "There are none here.");
});
