// The pipeline's health: where every record went, how far behind each source is, and the join.

const card = find("#pipeline");
const MAX_HEALTH_ROWS = 20;

/** A shell's glob can make thousands of sources; the first rows are the ones that matter. */
function shortTable(headers, rows) {
  const shown = isPrinting() ? rows : rows.slice(0, MAX_HEALTH_ROWS);
  const more = rows.length - shown.length;
  const rest = more > 0 && el("p.muted", `and ${count(more)} more, which the JSON lists`);
  return [table(headers, shown, 3), rest];
}

function recordFacts(records) {
  const rejected = sum(Object.values(records.rejected));
  const occasional = [
    ["Expired unlabelled", records.expired],
    ["Filtered", records.filtered],
    ["Duplicates", records.duplicates],
    ["Labels matched", records.matched_labels],
    ["Labels unmatched", records.unmatched_labels],
    ["Labels expired", records.expired_labels],
  ];
  return [
    fact("Records read", count(records.read)),
    fact("Evaluated", count(records.evaluated)),
    fact("Awaiting a label", count(records.pending)),
    occasional.filter(([, rows]) => rows).map(([label, rows]) => fact(label, count(rows))),
    fact("Rejected", count(rejected), rejected ? "warn" : "plain"),
  ];
}

function refusalFact(sources) {
  const refused = sum(sources.flatMap((source) => Object.values(source.refused_requests ?? {})));
  return refused > 0 && fact("Pushes refused", count(refused), "warn");
}

function joinFacts(join) {
  return [
    fact("Join on disk", bytes(join.disk_bytes)),
    fact("Label wait", duration(join.effective_wait_seconds)),
    join.evicted > 0 && fact("Dropped at the disk budget", count(join.evicted), "warn"),
  ];
}

function backlog({ bytes_behind, messages_behind }) {
  if (defined(messages_behind)) return counted(messages_behind, "message");
  return defined(bytes_behind) ? bytes(bytes_behind) : UNDEFINED;
}

function sourceTable(sources) {
  const rows = sources
    .toSorted((a, b) => Boolean(b.problem) - Boolean(a.problem))
    .map((source) => [
      [el("code", source.name), source.problem && el("p.problem", source.problem)],
      [source.role, source.format && `, ${source.format}`],
      el(
        "span.muted",
        Object.entries(source.fields)
          .map(([role, field]) => (role === field ? role : `${role}=${field}`))
          .join(", "),
      ),
      count(source.records),
      backlog(source),
    ]);
  return shortTable(["Source", "Holds", "Fields", "Records", "Behind"], rows);
}

function setAsideTable(title, rejections) {
  const rows = rejections
    .toSorted((a, b) => b[1] - a[1])
    .map(([reason, rows, place, detail]) => [
      el("code.problem", reason),
      el("code", place),
      detail,
      count(rows),
    ]);
  return shortTable([title, "First at", "Why", "Count"], rows);
}

function delayTable(delays, bounds) {
  const total = sum(delays);
  const rows = delays.flatMap((labels, at) => {
    const name =
      at < bounds.length ? `up to ${duration(bounds[at])}` : `over ${duration(bounds.at(-1))}`;
    return labels ? [[name, shareCell(labels / total), count(labels)]] : [];
  });
  return table(["This model's label delay", "Share", "Labels"], rows);
}

addPanel(({ overview, model }) => {
  const { records, join, sources } = overview;
  const delays = join?.models[model?.name]?.delay_counts ?? [];
  const limits = Object.entries(overview.limits_hit).map(([limit, rows]) => [
    el("code.problem", limit),
    count(rows),
  ]);
  card.hidden = false;
  fillBody(
    card,
    el(
      "dl.facts",
      recordFacts(records),
      refusalFact(sources),
      join && !isReport() && joinFacts(join),
    ),
    sourceTable(sources),
    setAsideTable("Lost", overview.losses),
    setAsideTable("Rejected", overview.rejections),
    setAsideTable("Value ignored", overview.ignored_values),
    table(["Limit reached", "Rows affected"], limits),
    delayTable(delays, overview.delay_bounds),
  );
});
