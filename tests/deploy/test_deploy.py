"""Each file in deploy/ passes its real tool, and the files agree with each other."""

import json
import os
import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from streameval.settings import load_settings
from tests.deploy.servers import CONFIG, RULES, run
from tests.support import ROOT, eventually, watching, write_jsonl

DEPLOY = ROOT / "deploy"
SCRIPTS = Path(sys.executable).parent
ALERTS = [rule for rule in RULES if "alert" in rule]


def test_prometheus_accepts_the_configuration_and_the_rules_pass_their_tests():
    run("promtool", "check", "config", "--lint-fatal", CONFIG / "prometheus.yml")
    run("promtool", "test", "rules", CONFIG / "rules_test.yml")


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_every_alert_has_a_test_a_runbook_and_a_receiver(rule):
    name = rule["alert"]
    assert name in (CONFIG / "rules_test.yml").read_text()
    assert rule["annotations"].keys() == {"summary", "description", "runbook_url"}
    page, anchor = rule["annotations"]["runbook_url"].split("#")
    assert anchor == name.lower()
    assert f"\n## {name}\n" in (ROOT / page).read_text()
    severity = rule["labels"]["severity"]
    routes = ("amtool", "config", "routes", "test", f"--config.file={CONFIG / 'alertmanager.yml'}")
    receiver = run(*routes, f"severity={severity}").split()[0]
    assert receiver == {"critical": "pager", "warning": "chat"}[severity]


def test_the_dockerfile_is_valid_and_not_root():
    assert run("dockerfile-utils", "lint", DEPLOY / "Dockerfile") == ""
    text = (DEPLOY / "Dockerfile").read_text()
    assert re.findall(r"^USER (\d+):", text, re.M) == ["10001"]
    sent = re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.M)
    copied = [
        name for line in re.findall(r"^COPY (\w.*)", text, re.M) for name in line.split()[:-1]
    ]
    assert sorted(copied) == sorted(sent)
    assert all((ROOT / name).exists() for name in copied)


def test_the_compose_stack_is_valid_on_loopback_and_wired_together():
    resolved = run("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json")
    services = json.loads(resolved)["services"]
    ports = {(name, port["target"]): port for name, s in services.items() for port in s["ports"]}
    assert {port["host_ip"] for port in ports.values()} == {"127.0.0.1"}
    mounts = {
        v["target"]: Path(v["source"]) for s in services.values() for v in s.get("volumes", [])
    }
    assert all(source.exists() for source in mounts.values())

    datasource = mounts["/etc/grafana/provisioning/datasources"] / "prometheus.yml"
    text = mounts["/etc/prometheus/prometheus.yml"].read_text() + datasource.read_text()
    named = {(host, int(port)) for host, port in re.findall(r"(\w+):(\d+)", text)}
    assert named == ports.keys() - {("grafana", 3000)}
    provider = mounts["/etc/grafana/provisioning/dashboards"] / "streameval.yml"
    folder = yaml.safe_load(provider.read_text())["providers"][0]["options"]["path"]
    assert (mounts[folder] / "fleet.json").exists()


def test_the_kubernetes_manifests_are_valid_and_wired_together(tmp_path, monkeypatch):
    documents = yaml.safe_load_all(run("kustomize", "build", DEPLOY / "kubernetes"))
    kinds = {document["kind"]: document for document in documents}
    # The validator has no schemas for custom resources.
    scraped = kinds.pop("ServiceMonitor")["spec"]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(kinds.values()))
    monkeypatch.setenv("PATH", str(SCRIPTS), prepend=os.pathsep)
    output = run("kubernetes-validate", "--strict", tmp_path / "all.yaml")
    assert output.count(" passed for ") == 3, output

    service, pod = kinds["Service"], kinds["StatefulSet"]["spec"]["template"]
    [container] = pod["spec"]["containers"]
    assert scraped["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert scraped["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    settings = load_settings(**tomllib.loads(kinds["ConfigMap"]["data"]["streameval.toml"]))
    assert settings.listen == ("0.0.0.0", container["ports"][0]["containerPort"])
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    assert Path(settings.state).is_relative_to(mounts["state"])
    assert container["args"][-1] == f"{mounts['config']}/streameval.toml"


def test_the_prometheus_rule_is_the_rule_file(tmp_path):
    wrapped = yaml.safe_load(run("sh", DEPLOY / "kubernetes" / "prometheus-rule.sh", cwd=tmp_path))
    assert wrapped["kind"] == "PrometheusRule"
    assert wrapped["spec"] == yaml.safe_load((CONFIG / "rules.yml").read_text())


def test_the_systemd_unit_is_valid(tmp_path):
    unit = (DEPLOY / "systemd" / "streameval.service").read_text()
    # The tool checks that the program exists.
    (tmp_path / "streameval.service").write_text(unit.replace("/opt/streameval/bin", str(SCRIPTS)))
    assert (
        run("systemd-analyze", "verify", "--recursive-errors=no", tmp_path / "streameval.service")
        == ""
    )


def test_the_units_command_runs_the_example_config_with_every_option_uncommented(tmp_path):
    example = (DEPLOY / "streameval.toml").read_text().replace("/var/log/models", str(tmp_path))
    example = re.sub(r"^# (\w+ = |\[)", r"\1", example, flags=re.M)
    (tmp_path / "streameval.toml").write_text(example.replace("/etc/streameval", str(tmp_path)))
    (tmp_path / "token").write_text("a-token-for-this-test-only")
    prediction = {"id": 1, "prediction": 1, "region": "eu", "model_version": "v1"}
    write_jsonl(tmp_path / "predictions.jsonl", [prediction])
    write_jsonl(tmp_path / "labels.jsonl", [{"id": 1, "outcome": {"truth": 1}}])

    unit = (DEPLOY / "systemd" / "streameval.service").read_text()
    unit = unit.replace("/etc/streameval", str(tmp_path)).replace("/var/lib", str(tmp_path))
    _, command, *arguments = shlex.split(re.search(r"^ExecStart=(.*)", unit, re.M)[1])
    assert command == "watch"
    with watching(*arguments) as watch:
        eventually(lambda: watch.sample("streameval_slice_accuracy", value="eu") == 1)


def test_the_examples_in_the_docs_are_valid(tmp_path):
    page = (ROOT / "docs" / "prometheus.md").read_text()
    config, floor = re.findall(r"```yaml\n(.*?)```", page, re.S)
    rules = yaml.safe_load((CONFIG / "rules.yml").read_text())
    rules["groups"][1]["rules"] += yaml.safe_load(floor)
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rules))
    (tmp_path / "prometheus.yml").write_text(config)
    output = run("promtool", "check", "config", "--lint-fatal", tmp_path / "prometheus.yml")
    assert f"{len(RULES) + 1} rules found" in output
