"""The alert rules and the dashboard's queries, under Prometheus' own promtool."""

import json
import shutil
import subprocess

import pytest
import yaml

from tests.support.docs import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on the path")

RULES = yaml.safe_load((ROOT / "config/monitoring/alerts.yaml").read_text())["spec"]
FAILED = 'training_operator_jobs_failed_total{job="trainop", job_namespace="a", instance="%s"}'
SECONDS = (
    'trainop_accelerator_seconds_total{job="trainop", job_namespace="a", resource="gpu", '
    'activity="%s"}'
)
INCIDENTS = 'trainop_node_incidents_total{job="trainop", job_node="%s", category="%s"}'


@pytest.fixture
def promtool(tmp_path):
    def run(*words, **files):
        for name, content in {"rules": RULES, **files}.items():
            (tmp_path / name).write_text(yaml.safe_dump(content))
        done = subprocess.run(["promtool", *words], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_the_rules_and_the_dashboards_queries_are_valid(promtool):
    dashboard = (ROOT / "config/monitoring/dashboard.json").read_text()
    panels = json.loads(dashboard.replace("$__rate_interval", "5m"))["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    records = [{"record": f"query{n}", "expr": query} for n, query in enumerate(queries)]

    printed = promtool(
        *("check", "rules", "--lint-fatal", "rules", "queries"),
        queries={"groups": [{"name": "dashboard", "rules": records}]},
    )
    assert f"{len(RULES['groups'][0]['rules'])} rules found" in printed
    assert f"{len(queries)} rules found" in printed


# There is a sample each minute. `0+60x120` rises by 60 for two hours, and `_x60` is a gap of one.
@pytest.mark.parametrize(
    ("alert", "series", "fires_at", "quiet_at"),
    [
        ("JobsFailed", {FAILED % "x": "0x60 1x120"}, ["70m"], ["50m", "2h"]),
        ("JobsFailed", {FAILED % "x": "_x60 1x120"}, ["70m"], ["2h"]),
        ("JobsFailed", {FAILED % "x": "4x60 stale", FAILED % "y": "_x62 0x60"}, [], ["70m"]),
        (
            "AcceleratorsWasted",
            {SECONDS % "Training": "0+480x240", SECONDS % "Leftover": "0+480x120 57600x120"},
            ["100m"],
            ["20m", "3h"],
        ),
        (
            "AcceleratorsWasted",
            {SECONDS % "Training": "0+4800x120", SECONDS % "Recovering": "0+480x120"},
            [],
            ["100m"],
        ),
        ("AcceleratorsWasted", {SECONDS % "Starting": "0+30x120"}, [], ["100m"]),
        (
            "NodeIncidentsRecur",
            {
                INCIDENTS % ("n", "GPUFault"): "1x60 2x600",
                INCIDENTS % ("n", "Signal"): "_x90 1x600",
            },
            ["2h"],
            ["80m", "9h"],
        ),
        (
            "NodeIncidentsRecur",
            {
                INCIDENTS % ("n", "Exception"): "9x60",
                **{INCIDENTS % (n, "Signal"): "2x60" for n in "nm"},
            },
            [],
            ["30m"],
        ),
    ],
)
def test_when_an_alert_fires(promtool, alert, series, fires_at, quiet_at):
    firing = f'count(ALERTS{{alertname="Trainop{alert}", alertstate="firing"}})'
    checks = [
        {"expr": firing, "eval_time": time, "exp_samples": [{"value": 1}] * (time in fires_at)}
        for time in (*fires_at, *quiet_at)
    ]
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}

    printed = promtool("test", "rules", "cases", cases={"rule_files": ["rules"], "tests": [case]})
    assert "SUCCESS" in printed
