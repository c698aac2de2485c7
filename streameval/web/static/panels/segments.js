// The segments in which a report's model is weakest.

const card = find("#segments");

addDetailPanel(({ result }) => {
  const rows = result.weak_segments.map(({ text, outcomes, accuracy }) => [
    userText(text),
    count(outcomes),
    metered(accuracy),
  ]);
  card.hidden = !rows.length;
  fillBody(card, table(["Segment", "Outcomes", "Accuracy"], rows));
});
