"""The few kinds of panel that the dashboards use, each with a title, description and unit."""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, prometheus, stat, table, timeseries, trend
from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana.board import DATASOURCE

RATIO = "percentunit"
COUNT = "locale"
PER_SECOND = "rowsps"
DASHED = {"fill": "dash", "dash": [8, 6]}


def graph(title, description, unit, lines, width=12):
    """Lines over time, from queries by their legends."""
    queries = [_query(expr).range().legend_format(legend) for legend, expr in lines.items()]
    panel = _lines(_panel(timeseries.Panel(), title, description, unit, queries, width))
    return panel.axis_soft_min(0) if unit != RATIO else panel


def banded(title, description, value, lower, upper, baseline, expected, floor):
    """A metric inside its 95% interval and its expected band, beside its baseline and floor."""
    lines = {title: value, "95% lower": lower, "95% upper": upper, "Baseline": baseline}
    lines |= dict(zip(("Lowest expected", "Expected band"), expected, strict=True))
    lines["Floor"] = floor
    panel = graph(title, description, RATIO, lines)
    edge = {
        "color": _fixed("blue"),
        "custom.lineWidth": 0,
        "custom.hideFrom": {"legend": True, "tooltip": False, "viz": False},
    }
    style(panel, title, {"color": _fixed("blue")})
    style(panel, "95% lower", edge)
    style(panel, "95% upper", edge | {"custom.fillBelowTo": "95% lower", "custom.fillOpacity": 20})
    style(panel, "Lowest expected", edge | {"color": _fixed("green")})
    fill = {"custom.fillBelowTo": "Lowest expected", "custom.fillOpacity": 10}
    style(panel, "Expected band", {"color": _fixed("green"), "custom.lineWidth": 0} | fill)
    style(panel, "Floor", {"color": _fixed("red"), "custom.lineStyle": DASHED})
    return style(panel, "Baseline", {"color": _fixed("orange"), "custom.lineStyle": DASHED})


def figure(title, description, unit, expr, width=4, alarming=False):
    """One current number. An alarming one is green at 0 and red above it."""
    # An instant query: the last point of a range would outlive a series that has gone.
    panel = _panel(stat.Panel(), title, description, unit, [_query(expr).instant()], width)
    steps = [model.Threshold(color="green"), model.Threshold(value=1, color="red")]
    thresholds = build.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE)
    return (
        panel.height(4)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(options.BigValueGraphMode.NONE)
        .color_mode(options.BigValueColorMode("value" if alarming else "none"))
        .thresholds(thresholds.steps(steps if alarming else [model.Threshold(color="text")]))
        .no_value("–")
    )


def listing(title, description, keys, columns, sort, width=12):
    """A row for each set of ``keys`` (label → heading). ``columns``: heading → (query, unit)."""
    queries = [_table_query(expr) for expr, _ in columns.values()]
    panel = _panel(table.Panel(), title, description, COUNT, queries, width)
    # Grafana names a query's column after the query only when there are several.
    values = [f"Value #{ref}" for ref in ascii_uppercase] if len(columns) > 1 else ["Value"]
    headings = keys | dict(zip(values, columns, strict=False))
    layout = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate(headings)},
        "renameByName": headings,
    }
    panel.transformations([_step("merge"), _step("organize", **layout)])
    for heading in keys.values():
        # Otherwise a class such as 1000 would be shown as "1 K".
        style(panel, heading, {"unit": "string", "custom.width": 140})
    for heading, (_, unit) in columns.items():
        style(panel, heading, {"unit": unit} | ({"decimals": 1} if unit == RATIO else {}))
    order = common.TableSortByFieldState().display_name(sort.lstrip("-")).desc(sort[0] == "-")
    return panel.sort_by([order]).min_width(80).no_value("–")


def matrix(title, description, expr, row, column, width=12):
    """A table with one label down its side and another across its top, shaded by value."""
    panel = _panel(table.Panel(), title, description, COUNT, [_table_query(expr)], width)
    grid = {"rowField": row, "columnField": column, "valueField": "Value", "emptyValue": "null"}
    shading = {
        "color": {"mode": "continuous-blues"},
        "custom.cellOptions": {"type": "color-background", "mode": "basic"},
    }
    style(panel, f"{row}\\{column}", {"unit": "string", "custom.width": 140})
    # Rows and columns come in order of first appearance, and a sort step takes only one field.
    order = [_step("sortBy", sort=[{"field": name}]) for name in (column, row)]
    return (
        panel.transformations([*order, _step("groupingToMatrix", **grid)])
        .override_by_field_type("number", properties(shading))
        .min(0)
        .min_width(50)
        .no_value("0")
    )


def curve(title, description, expr, x_label, x_title, y_title, width=12):
    """A query's values against one of its labels, read as a number."""
    panel = _panel(trend.Panel(), title, description, RATIO, [_table_query(expr)], width)
    steps = [
        _step(
            "convertFieldType", conversions=[{"targetField": x_label, "destinationType": "number"}]
        ),
        _step("sortBy", sort=[{"field": x_label}]),
        _step(
            "organize",
            excludeByName={"Time": True},
            renameByName={x_label: x_title, "Value": y_title},
        ),
    ]
    style(panel, x_title, {"custom.axisLabel": x_title})
    return _lines(panel).transformations(steps).x_field(x_title).fill_opacity(10).min(0).max(1)


def style(panel, field, settings):
    return panel.override_by_name(field, properties(settings))


def _panel(panel, title, description, unit, queries, width):
    for ref, query in zip(ascii_uppercase, queries, strict=False):
        panel.with_target(query.ref_id(ref))
    panel.title(title).description(description).unit(unit).datasource(DATASOURCE)
    return panel.span(width).height(8)


def _lines(panel):
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    tooltip = common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI)
    return (
        panel.legend(legend.display_mode(options.LegendDisplayMode.LIST))
        .tooltip(tooltip.sort(options.SortOrder.DESCENDING))
        .color_scheme(build.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .line_width(2)
        .show_points(options.VisibilityMode.NEVER)
    )


def _query(expr):
    return prometheus.Dataquery().datasource(DATASOURCE).expr(expr)


def _table_query(expr):
    return _query(expr).instant().format(PromQueryFormat.TABLE)


def _step(name, **settings):
    return model.DataTransformerConfig(id_val=name, options=settings)


def properties(settings):
    return [model.DynamicConfigValue(id_val=key, value=value) for key, value in settings.items()]


def _fixed(color):
    return {"mode": "fixed", "fixedColor": color}
