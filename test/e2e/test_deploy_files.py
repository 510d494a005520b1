"""The files in deploy/ agree with the program. scripts/test-deploy runs them for real."""

import re

from support.paths import QUARTET, ROOT

DEPLOY = ROOT / "deploy"


def test_they_use_only_options_that_the_agent_has(processes):
    known = set(re.findall(r"--([a-z-]+)", processes.output(QUARTET, "agent", "--help")))
    flags = re.findall(r'(?:- |")--([a-z-]+)', (DEPLOY / "chart/templates/daemonset.yaml").read_text())
    variables = re.findall(r"QUARTET_([A-Z_]+)", (DEPLOY / "quartet.service").read_text())
    used = {*flags, *(name.lower().replace("_", "-") for name in variables)}
    assert {"kube-watch", "upload", "keep"} <= used <= known


def test_they_name_this_release(processes):
    version = processes.output(QUARTET, "--version").split()[1]
    assert f"appVersion: {version}\n" in (DEPLOY / "chart/Chart.yaml").read_text()
    for name in ("quartet.yaml", "sampled-pod.yaml"):
        assert re.findall(r"localhost/quartet:([\d.]+)", (DEPLOY / name).read_text()) == [version]
