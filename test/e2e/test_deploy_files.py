"""The files in deploy/ agree with the program. scripts/test-deploy runs them for real."""

import re

import pytest

from support.paths import QUARTET, ROOT

DEPLOY = ROOT / "deploy"


def test_they_use_only_options_that_the_agent_has(processes):
    known = set(re.findall(r"--([a-z-]+)", processes.output(QUARTET, "agent", "--help")))
    flags = re.findall(r'(?:- |")--([a-z-]+)', (DEPLOY / "chart/templates/daemonset.yaml").read_text())
    variables = re.findall(
        r"QUARTET_([A-Z_]+)", "".join((DEPLOY / name).read_text() for name in ("quartet.service", "inject.conf"))
    )
    used = {*flags, *(name.lower().replace("_", "-") for name in variables)}
    assert {"kube-watch", "upload", "keep"} <= used <= known


@pytest.mark.root
def test_the_units_settings_spool_an_upload_and_do_without_one(quartet, processes, server, tmp_path):
    (line,) = re.findall(r"^Environment=(.*)", (DEPLOY / "quartet.service").read_text(), re.MULTILINE)
    unit = dict(pair.split("=") for pair in line.replace("%S", str(tmp_path)).split())
    (tmp_path / "quartet").mkdir()
    agent = ["agent", "-p", processes.start("sleep", "600").pid, "-d", "100ms", "--control", "unix:control"]
    quartet.run(*agent, env=unit).finish()

    server.respond = lambda request: (503, b"down")
    quartet.run(*agent, env=unit | {"QUARTET_UPLOAD": server.url}).finish()
    waiting = server.requests[0].event
    server.requests.clear()
    server.respond = lambda request: (200, b"")
    quartet.run(*agent, env=unit | {"QUARTET_UPLOAD": server.url}).finish()
    assert server.requests[0].event == waiting


def test_the_manifest_spools_in_a_folder_of_the_node():
    manifest = (DEPLOY / "quartet.yaml").read_text()
    assert "- --spool=/var/lib/quartet/spool\n" in manifest
    assert "{name: state, mountPath: /var/lib/quartet}" in manifest
    assert re.search(r"- name: state\s+hostPath:", manifest)


def test_they_name_this_release(processes):
    version = processes.output(QUARTET, "--version").split()[1]
    assert f"appVersion: {version}\n" in (DEPLOY / "chart/Chart.yaml").read_text()
    for name in ("quartet.yaml", "sampled-pod.yaml"):
        assert re.findall(r"localhost/quartet:([\d.]+)", (DEPLOY / name).read_text()) == [version]
