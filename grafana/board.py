"""What the dashboards share: their frame, variables and label matchers."""

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import DataSourceRef

DATASOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
TARGETS = 'job=~"$job", instance=~"$instance"'
# Grafana's default escaping breaks on quotes. Its regex format in a raw string does not.
MODEL = "model=~`${model:regex}`"
WINDOW = 'window="$window"'


def board(name, description, variables, rows):
    """A dashboard, from the panels of each row by the row's title."""
    others = (
        build.DashboardLink("streameval")
        .type(model.DashboardLinkType.DASHBOARDS)
        .tags(["streameval"])
        .keep_time(True)
    )
    dashboard = (
        build.Dashboard(f"streameval / {name}")
        .uid(f"streameval-{name.lower()}")
        .description(description)
        .tags(["streameval"])
        .readonly()
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .time("now-1h", "now")
        .refresh("30s")
        .link(others)
        .with_variable(
            build.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(_any_of("job", "streameval_build_info"))
        .with_variable(_any_of("instance", 'streameval_build_info{job=~"$job"}'))
    )
    for each in variables:
        dashboard.with_variable(each)
    for title, panels in rows.items():
        dashboard.with_row(build.Row(title))
        for panel in panels:
            dashboard.with_panel(panel)
    return dashboard


def gauge(selector):
    """A report's backfill has a sample a day, and a NaN where its periods end."""
    backfilled = selector.removesuffix("}") + ', instance="report"}'
    return f"({selector} or last_over_time({backfilled}[1d])) > -Inf"


def total(name, by=""):
    return _sum(f"streameval_{name}{{{TARGETS}}}", by)


def rate(name, by=""):
    return _sum(f"rate(streameval_{name}{{{TARGETS}}}[$__rate_interval])", by)


def variable(name, selector, label=None):
    """A choice of one value of a label, which is the variable's name unless given."""
    return (
        build.QueryVariable(name)
        .label(name.capitalize())
        .datasource(DATASOURCE)
        .query(f"label_values({selector}, {label or name})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .allow_custom_value(False)
    )


def window_variable(matchers):
    # Count windows sort first, and are full even when the log is old or slow.
    return variable("window", f"streameval_window_outcomes{{{matchers}}}")


def _sum(expr, by):
    return f"sum by ({by}) ({expr})" if by else f"sum({expr})"


def _any_of(name, selector):
    everything = model.VariableOption(text="All", value="$__all")
    return (
        variable(name, selector).multi(True).include_all(True).all_value(".+").current(everything)
    )
