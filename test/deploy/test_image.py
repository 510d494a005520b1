"""The image under runc, with what the manifest and the chart give it, beside a service in another container."""

import json
import os
import platform
import shutil
import urllib.request
from pathlib import Path

import pytest
from cluster import NODE
from deployed import MANIFEST, UNSAMPLED
from runtime import IMAGES

from support.paths import ROOT, Unavailable, workload
from support.samples import KERNEL_MAPPING

SOURCES = ROOT / "test/workloads"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def test_the_image_is_small_and_has_authorities_and_no_shell(note):
    files = [path for path in (IMAGES / "quartet").rglob("*") if path.is_file() and not path.is_symlink()]
    note(f"{sum(path.stat().st_size for path in files) / 2**20:.1f} MiB in {len(files)} files")
    assert {path.name for path in files if path.parent.name in ("bin", "sbin")} == {"quartet", "cp"}
    assert (IMAGES / "quartet/etc/ssl/certs/ca-certificates.crt").read_text().count("BEGIN CERTIFICATE") > 100


def kernel_names(batches):
    return {f.name for sample in batches.samples("offcpu") for f in sample.frames if f.mapping == KERNEL_MAPPING}


def test_the_manifest_profiles_a_service_in_another_container(site, assert_four_profiles):
    applied = site.cluster.run("kubectl", "apply", "--filename", MANIFEST)
    assert (applied.returncode, applied.stderr) == (0, "")
    site.start_agent(site.cluster.schedule("quartet", "app.kubernetes.io/name=quartet"))
    service = site.start_service()

    (container,) = site.agent.pod["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    for probe in (container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")):
        assert DIRECT.open(f"http://{site.kubelet.pod_ip}:{ports[probe['port']]}{probe['path']}").status == 200
    site.kubelet.runtime.execute(site.agent.id, "quartet", "ctl", "restart").finish()

    batches = site.work(service)
    assert_four_profiles(
        batches,
        service.process.figures,
        container_id=service.id,
        namespace=site.shop_namespace,
        pod=service.pod["metadata"]["name"],
        container="app",
        workload="checkout",
        workload_kind="Deployment",
        service_name=f"{site.shop_namespace}/checkout/app",
        hostname=NODE,
    )
    assert {batch.manifest["engine"] for batch in batches} == {"bpf"}
    assert "do_nanosleep" in kernel_names(batches)
    warnings = [entry for entry in map(json.loads, site.agent.process.stderr.splitlines()) if entry["level"] != "info"]
    assert not [entry for entry in warnings if not UNSAMPLED.search(entry["message"])]


def test_with_no_token_and_the_hosts_cgroup_namespace_the_log_links_name_a_pod(site, assert_four_profiles):
    site.kubelet.has_cgroup_namespaces = False
    service = site.start_service()
    pod = site.install_chart("--set=podWatch.enabled=false")
    assert not any("projected" in volume for volume in pod["spec"]["volumes"])
    site.start_agent(pod)
    labels = {"pod": service.pod["metadata"]["name"], "service_name": f"{site.shop_namespace}/checkout/app"}
    assert_four_profiles(site.work(service), service.process.figures, **labels)


def test_1500_processes_fit_the_pods_memory_limit(site, note):
    runtime = site.kubelet.runtime
    runtime.processes.start_ready(*runtime.namespace.prefix, workload("node_load"), "sleepers", 1500)
    site.start_agent(site.install_chart())
    for _ in range(3):
        site.wait_for_batch(
            lambda batch: len(batch.samples("offcpu").totals_by("pid", "off_cpu")) > 1500, "all of them"
        )
    memory = json.loads(runtime.processes.output(*runtime.runc, "events", "--stats", site.agent.id))["data"]["memory"]
    note(f"the container's peak was {memory['usage'].get('max', 0) >> 20} MiB of {memory['usage']['limit'] >> 20}")
    assert memory["usage"]["limit"] == 192 << 20
    assert memory["usage"]["failcnt"] == 0


def abilities(site, *options):
    service = site.start_service()
    site.start_agent(site.install_chart(*options))
    batches = site.work(service)
    found = {
        "bpf": batches[-1].manifest["engine"] == "bpf",
        "names": all(batches.samples(kind).under("work") for kind in ("cpu", "lock", "offcpu")),
        "malloc": batches.samples("alloc").labelled(container_id=service.id, source="malloc").under("allocate"),
        "kernel names": "do_nanosleep" in kernel_names(batches),
    }
    return {name for name, works in found.items() if works}


@pytest.mark.parametrize(
    ("dropped", "left"),
    [
        ("SYS_PTRACE", {"bpf", "kernel names"}),
        ("DAC_READ_SEARCH", {"bpf", "kernel names"}),
        ("SYSLOG", {"bpf", "names", "malloc"}),
    ],
)
def test_each_capability_buys_something(site, dropped, left):
    if dropped == "SYSLOG" and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 2:
        raise Unavailable("this kernel may show its symbols to anyone")
    kept = {"SYS_ADMIN", "SYS_PTRACE", "DAC_READ_SEARCH", "SYSLOG"} - {dropped}
    assert abilities(site, f"--set=capabilities={{{','.join(kept)}}}") == left


def test_without_sys_admin_or_its_parts_the_agent_stops_and_says_why(site):
    agent = site.kubelet.run(site.install_chart("--set=capabilities={SYS_PTRACE,DAC_READ_SEARCH,SYSLOG}")).process
    assert agent.wait() == 1
    assert "PERFMON" in agent.stderr


WITHOUT_ADMIN = "--set=capabilities={BPF,PERFMON,CHECKPOINT_RESTORE,SYS_PTRACE,DAC_READ_SEARCH,SYSLOG}"


def test_without_sys_admin_only_the_sampler_is_in_doubt(site, note):
    found = abilities(site, WITHOUT_ADMIN, "--set=seccompProfile.type=Unconfined")
    note(f"Linux {platform.release()} {'allows' if 'malloc' in found else 'refuses'} uprobes")
    assert found >= {"bpf", "names", "kernel names"}
    assert "malloc" in found or "CAP_SYS_ADMIN" in site.agent.process.stderr


def test_batches_wait_in_the_spool_for_the_next_pod_and_go_with_the_secret(site, server):
    metadata = {"name": "backend", "namespace": site.own_namespace}
    site.cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": "sesame"}})
    server.respond = lambda request: (503, b"")
    site.start_agent(
        site.install_chart(
            f"--set=uploads={{http://localhost:{server.server_port}}}",
            "--set=credentials.secretName=backend,credentials.options.upload-token-file=key",
        )
    )
    first = server.wait_for_requests(1)[0]
    site.kubelet.runtime.signal(site.agent.id, "KILL")
    site.agent.process.wait()
    site.cluster.output("kubectl", "delete", "pods", "-n", site.own_namespace, "--all", "--force")

    server.requests.clear()
    server.respond = lambda request: (200, b"")
    site.start_agent(site.cluster.schedule(site.own_namespace, "app.kubernetes.io/name=quartet"))
    again = server.wait_for_requests(1)[0]
    assert again.event == first.event
    assert again.headers["Authorization"] == "Bearer sesame"


def compile_service(processes, *compiler):
    flags = ["-O2", "-fomit-frame-pointer", "-D_GNU_SOURCE", "-pthread", f"-I{SOURCES}"]
    processes.output(*compiler, *flags, SOURCES / "four_ways.c", "-o", "service")
    return processes.folder / "service"


def old_glibc(processes):
    root = Path(os.environ["OLD_GLIBC_SYSROOT"])
    assert (root / "lib64/libc-2.17.so").exists()
    places = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64"]
    return compile_service(processes, "gcc", *places), root


def musl(processes):
    root = processes.folder / "musl"
    (root / "lib").mkdir(parents=True)
    shutil.copy(f"/lib/ld-musl-{platform.machine()}.so.1", root / "lib")
    return compile_service(processes, "musl-gcc"), root


@pytest.mark.parametrize("system", [old_glibc, musl])
def test_the_images_sampler_works_in_a_root_with_another_c_library(site, processes, assert_four_profiles, system):
    program, root = system(processes)
    site.start_agent(site.install_chart())
    service = site.start_service(program=program, root=root)
    assert_four_profiles(site.work(service), service.process.figures, container_id=service.id)
    assert service.process.stderr == ""
