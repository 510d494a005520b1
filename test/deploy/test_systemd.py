"""The installed unit, under a real systemd in a container."""

import re
import shutil

import pytest
from deployed import ROUNDS, UNSAMPLED
from runtime import Image

from support.batches import load_batches
from support.paths import BUILD, workload

CAPABILITIES = "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER KILL MKNOD SETGID SETPCAP SETUID"
CAPABILITIES += " SYSLOG SYS_ADMIN SYS_CHROOT SYS_PTRACE"
BOOT_TARGETS = ["sysinit", "local-fs", "timers", "multi-user"]


@pytest.fixture
def system(runtime, processes):
    """Runs a command in a booted system that has Quartet in /usr/local."""
    layer = processes.folder / "installed"
    processes.output("cmake", "--install", BUILD, "--prefix", layer / "usr/local")
    shutil.copy(workload("four_ways"), layer / "usr/local/bin")
    (layer / "etc/default").mkdir(parents=True)
    (layer / "etc/default/quartet").write_text("QUARTET_PERIOD=1s\nQUARTET_FREQUENCY=997\n")
    image = Image.built("systemd")
    image.layers.insert(0, layer)

    spec = runtime.make_spec("system", [f"CAP_{name}" for name in CAPABILITIES.split()], ["pid", "network", "cgroup"])
    spec["root"]["readonly"] = False
    spec["process"] |= {"args": image.entrypoint, "noNewPrivileges": False}
    spec["process"]["env"].append("container=runc")
    spec["mounts"] = [mount for mount in spec["mounts"] if mount["type"] != "cgroup"]
    spec["mounts"].append({"type": "cgroup2", "source": "none", "destination": "/sys/fs/cgroup"})
    # It boots to nothing but its journal, so that none of its units touches the machine around it.
    wants = [f"/{top}/systemd/system/{name}.target.wants" for top in ("etc", "lib") for name in BOOT_TARGETS]
    for folder in ["/run", *wants]:
        spec["mounts"].append({"type": "tmpfs", "source": "none", "destination": folder, "options": ["mode=755"]})
    init = runtime.start("system", image, spec)
    init.wait_until(lambda: "running" in runtime.execute("system", "systemctl", "is-system-running").stdout, "its boot")

    def output(*command):
        process = runtime.execute("system", *command)
        assert process.returncode == 0, process.stderr + runtime.execute("system", "journalctl", "--output=cat").stdout
        return process.stdout

    return output


def test_the_unit_is_not_enabled_and_once_started_profiles_another_service(system, runtime, assert_four_profiles, note):
    state = system("systemctl", "show", "quartet", "--property=ActiveState,UnitFileState")
    assert state.split() == ["ActiveState=inactive", "UnitFileState=disabled"]
    assert system("sh", "-c", "systemd-analyze verify --man=no quartet.service 2>&1") == ""
    note(re.search("Overall exposure.*", system("systemd-analyze", "security", "quartet"))[0])

    system("systemctl", "start", "systemd-journald", "quartet")
    system("quartet", "ctl", "restart")
    options = ["--unit=checkout", "--service-type=oneshot", "--uid=nobody", "--property=StandardOutput=file:/figures"]
    system(
        "systemd-run", *options, "--setenv=LD_PRELOAD=/usr/local/lib/quartet/libquartet_alloc.so", "four_ways", ROUNDS
    )
    system("systemctl", "stop", "quartet")
    assert system("systemctl", "show", "quartet", "--property=Result") == "Result=success\n"
    assert "ready: profiling the whole node" in system("journalctl", "--identifier=quartet")
    warnings = system("journalctl", "--quiet", "--identifier=quartet", "--priority=warning").splitlines()
    assert not [line for line in warnings if not UNSAMPLED.search(line)]

    figures = {name: int(value) for name, value in re.findall(r"(\S+) (\d+)", system("cat", "/figures"))}
    batches = load_batches(runtime.folder / "system/upper/var/lib/quartet/quartet-profiles")
    assert_four_profiles(batches, figures, systemd_unit="checkout.service", service_name="checkout")
    assert {batch.manifest["engine"] for batch in batches} == {"bpf"}
    assert batches.samples("offcpu").under("nap", "do_nanosleep")
