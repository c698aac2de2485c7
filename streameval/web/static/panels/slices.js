// The table of slices.

// Of the slices shown, as JSON of [field, value].
let alerting = new Set();

const nameOf = ([[field, value]]) => `${field}=${value}`;
const nameCell = ([[field, value]]) => [
  el("span.muted", userText(field), "="),
  userText(value),
  alerting.has(JSON.stringify([field, value])) && el("span.pill.bad", "Alert"),
];

const sliceTable = new TableCard(
  find("#slices"),
  "Slices",
  [
    { title: "Slice", value: nameOf, cell: nameCell },
    column("Outcomes", 1, count),
    column("Accuracy", 2, metered),
    // Sorted by the upper end, so that slices of one wrong outcome do not come first.
    {
      title: "95% interval",
      value: (row) => row[5]?.[1],
      cell: (row) => el("span.muted", interval(row[5])),
    },
    column("Macro F1", 3, figure),
    column("AUC", 4, figure),
  ],
  { sort: 3 },
);

addDetailPanel((view) => {
  const { model, result } = view;
  const { slices, slice_count, slices_since } = result;
  const alerts = alertsInView(view).filter(({ slice }) => slice);
  alerting = new Set(alerts.map(({ slice }) => JSON.stringify([slice.field, slice.value])));
  const text = slice_count > 0 && [
    slices.length < slice_count && `the ${count(slices.length)} weakest of `,
    counted(slice_count, "slice"),
    slices_since.map(([field, time]) => ["; ", userText(field), ` only since ${moment(time)}`]),
  ];
  const why = model.sliced
    ? "No slice has an outcome here. Slices count the records read since --by was given."
    : "Add --by FIELD to evaluate each value of a field.";
  sliceTable.show(model, slices, text, why);
});
