"""What the chart renders, and what a real API server says to it."""

import json
import re

import pytest
from deployed import CHART, MANIFEST

from support.paths import ROOT

EVERYTHING = {
    "image": {"repository": "example.com/quartet", "tag": "1.0", "pullSecrets": ["pull"]},
    "uploads": ["pyroscope=https://example.com/a?b=c#d: e"],
    "credentials": {"secretName": "backend", "options": {"upload-token-file": "token"}},
    "extraArgs": ["--exclude-namespace=kube-*"],
    "extraEnv": [{"name": "QUARTET_TOP", "value": "50"}],
    "maxMemoryMiB": 256,
    "cpu": {"limit": ""},
    "spool": {"hostPath": ""},
    "pullToken": {"secretName": "scraper", "key": "bearer"},
    "networkPolicy": {"allowFrom": [{"namespaceSelector": {"matchLabels": {"name": "monitoring"}}}]},
    "priorityClassName": "system-node-critical",
    "podAnnotations": {"prometheus.io/scrape": "true"},
    "podLabels": {"team": "platform"},
}


def test_the_manifest_is_the_charts_default_rendering(processes):
    assert MANIFEST.read_text() == processes.output(ROOT / "scripts/render-manifest")


def test_the_server_accepts_every_setting(site, tmp_path):
    (tmp_path / "values.json").write_text(json.dumps(EVERYTHING))
    site.cluster.output("helm", "lint", "--strict", CHART, "--values", tmp_path / "values.json")
    (container,) = site.install_chart(f"--values={tmp_path}/values.json")["spec"]["containers"]
    assert {"--max-memory=256MiB", f"--upload={EVERYTHING['uploads'][0]}"} <= set(container["args"])
    assert "--listen-token-file=/etc/quartet/pull/token" in container["args"]
    assert container["resources"]["limits"] == {"memory": "320Mi"}


def test_an_upload_can_name_the_nodes_address(processes):
    text = processes.output("helm", "template", CHART, "--set=uploads={otlp=http://$(NODE_IP):4318}")
    assert '- "--upload=otlp=http://$(NODE_IP):4318"' in text
    assert re.search(r"name: NODE_IP.*\s+valueFrom:\s+fieldRef:\s+fieldPath: status.hostIP", text)


def test_injection_lifts_what_would_hinder_it(site):
    (container,) = site.install_chart("--set=inject.enabled=true")["spec"]["containers"]
    assert {"--inject", "--inject-only=requested"} <= set(container["args"])
    assert container["securityContext"]["seccompProfile"] == {"type": "Unconfined"}
    assert "SYS_NICE" in container["securityContext"]["capabilities"]["add"]
    assert "cpu" not in container["resources"]["limits"]


def test_the_role_adds_only_the_list_and_the_watch_of_pods(site):
    site.install_chart()

    def rights(account):
        user = f"--as=system:serviceaccount:{site.own_namespace}:{account}"
        table = site.cluster.output("kubectl", "auth", "can-i", "--list", user)
        return {" ".join(line.split()) for line in table.splitlines()}

    assert rights(site.own_namespace) - rights("default") == {"pods [] [] [list watch]"}


def test_an_older_cluster_gets_the_annotation_for_apparmor(processes):
    rendered = processes.output("helm", "template", CHART, "--kube-version=1.29.0")
    assert "container.apparmor.security.beta.kubernetes.io/quartet: unconfined" in rendered
    assert "appArmorProfile" not in rendered


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("upload=http://example.com", "upload"),
        ("maxMemoryMiB=128Mi", "maxMemoryMiB"),
        ("maxMemoryMiB=47", "maxMemoryMiB"),
        ("credentials.secretName=backend", "credentials.options"),
        ("podWatch.enabled=false,podWatch.labels={tier}", "podWatch.enabled"),
    ],
)
def test_a_bad_setting_is_refused_by_name(processes, setting, cause):
    helm = processes.run("helm", "template", CHART, "--set", setting)
    assert helm.returncode == 1
    assert cause in helm.stderr
