"""Whether records are flowing, joining and being used."""

from grafana.board import board, rate, total
from grafana.panels import COUNT, PER_SECOND, figure, graph, listing, properties, style


def dashboard():
    rows = {"Reading": [*_figures(), *_reading()], "Joining": _joining(), "Losses": _losses()}
    return board("Pipeline", "The health of reading and joining.", [], rows)


def _figures():
    problems, rejects = total("source_problem"), rate("source_rejects_total")
    return [
        figure("Monitors", "Processes being scraped.", COUNT, total("build_info")),
        figure("Read", "Records a second.", PER_SECOND, rate("read_records_total")),
        figure("Rejected", "Records a second that cannot be used.", PER_SECOND, rejects),
        figure(
            "Behind", "Bytes not yet read from files.", "decbytes", total("source_behind_bytes")
        ),
        figure("Pending", "Predictions with no label yet.", COUNT, total("pending_predictions")),
        figure("Source problems", "The built-in page says why.", COUNT, problems, 4, True),
    ]


# fmt: off
def _reading():
    backlog = graph(
        "Behind", "Written but not yet read: bytes for files, messages for Kafka.", "decbytes",
        {
            "{{source}}": total("source_behind_bytes", "source"),
            "{{source}} (messages)": total("source_behind_messages", "source"),
        },
    )
    messages = properties({"unit": COUNT, "custom.axisPlacement": "right"})
    return [
        graph(
            "Throughput", "Records read a second from each source.", PER_SECOND,
            {"{{source}} ({{role}})": rate("source_records_total", "source, role")},
        ),
        backlog.override_by_query("B", messages),
    ]


def _joining():
    wait = total("join_effective_wait_seconds", "instance")
    delays = rate("label_delay_seconds_bucket", "model, le")
    return [
        graph(
            "Label delay", "From a prediction to its label, interpolated between buckets.", "s",
            {
                "{{model}} median": f"histogram_quantile(0.5, {delays})",
                "{{model}} 95th percentile": f"histogram_quantile(0.95, {delays})",
            }, 8,
        ),
        graph(
            "Pending rows", "Predictions waiting for a label, and labels for a prediction.", COUNT,
            {
                "{{model}}": total("pending_predictions", "model"),
                "Unmatched labels": total("unmatched_labels"),
            }, 8,
        ),
        graph(
            "Labels", "What became of labels, and of predictions that got none.", PER_SECOND,
            {
                "Matched": rate("matched_labels_total"),
                "Corrections": rate("label_corrections_total"),
                "Assumed": rate("assumed_labels_total"),
                "Expired labels": rate("expired_labels_total"),
                "Expired predictions": rate("expired_predictions_total"),
            }, 8,
        ),
        graph(
            "Disk", "Retained rows against --disk-budget.", "decbytes",
            {
                "{{instance}} used": total("join_disk_bytes", "instance"),
                "{{instance}} budget": total("join_disk_budget_bytes", "instance"),
            },
        ),
        graph(
            "Effective label wait", "Below --label-wait only at the disk budget.",
            "suffix: days", {"{{instance}}": f"{wait} / 86400"},
        ),
    ]


def _losses():
    dropped = f"{total('dropped_series')} or 0 * {total('build_info')}"
    limits = (
        f"{total('limit_hits_total', 'limit')}"
        f' or label_replace({total("join_evicted_rows_total")}, "limit", "disk_budget", "", "")'
        f' or label_replace({dropped}, "limit", "series", "", "")'
    )
    so_far = listing(
        "Rejects so far", "The built-in page shows an example of each.",
        {"source": "Source", "reason": "Reason"},
        {"Records": (total("rejected_records_total", "source, reason"), COUNT)}, "-Records", 10,
    )
    return [
        graph(
            "Rejects by reason", "Records set aside, and bad values in kept ones.", PER_SECOND,
            {
                "{{reason}}": rate("rejected_records_total", "reason"),
                "{{reason}} (value only)": rate("ignored_values_total", "reason"),
                "Duplicates": rate("duplicate_records_total"),
            }, 8,
        ),
        style(so_far, "Source", {"custom.width": 340}),
        listing(
            "Limits hit", "Rows affected so far by each limit, and series left out now.",
            {"limit": "Limit"}, {"Affected": (limits, COUNT)}, "-Affected", 6,
        ),
    ]
# fmt: on
