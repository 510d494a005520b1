"""Node, and other programs that list their generated code in a perf map or a jitdump."""

import re
from pathlib import Path

import pytest

from support.paths import workload

pytestmark = pytest.mark.root

NODE_SERVICE = Path(__file__).parents[1] / "workloads" / "node" / "service.js"
# Its own PIDs and its own /tmp, into which the second argument may put something first.
IN_CONTAINER = ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c"]
WITH_OWN_TMP = 'exec 3<"$0"; mount -t tmpfs none /tmp && eval "$2" && exec /proc/self/fd/3 "$1"'


@pytest.mark.tools("node")
def test_node_has_its_own_frames_without_any_flag(quartet, assert_share):
    batches, figures = quartet.record(["node", NODE_SERVICE], "-F", 997)
    Path(f"/tmp/perf-{figures['pid']}.map").unlink()
    assert figures["worker"] == 1

    # Start-up and the other two functions have their own time.
    main = batches.samples("cpu").labelled(tid=figures["pid"])
    working = main.under(re.compile("^(serve|handle|parse|mix)$"))
    assert working.total("samples") > main.total("samples") / 2
    chain = working.rooted_at("_start").under("serve", "handle", "parse")
    assert_share("with the chain", chain, working, "samples", 0.95)
    frame = next(frame for frame in chain[0].frames if frame.name == "handle")
    assert NODE_SERVICE.read_text().splitlines()[frame.line - 1].startswith("function handle")
    assert batches.samples("alloc").under("fillCache").total("alloc_space") > 80 << 20
    assert batches.samples("offcpu").under("pause").total("off_cpu") > 190e6


@pytest.mark.parametrize(("kind", "named"), [("map", 0.5), ("dump", 0.95)])
def test_code_in_a_container_is_named_and_never_by_what_else_had_its_address(quartet, assert_share, kind, named):
    batches, _ = quartet.record([*IN_CONTAINER, WITH_OWN_TMP, workload("jit"), kind, "cd /tmp"], "-F", 997)
    for caller, name, other in [
        ("run_first", "first query", "second query"),
        ("run_second", "second query", "first query"),
    ]:
        samples = batches.samples("cpu").under("main", caller)
        assert not samples.under(other)
        assert_share(name, samples.under(name), samples, "samples", named)


def test_a_link_in_place_of_a_map_does_not_lead_out_of_the_container(quartet, tmp_path):
    # The link's path names one file out here and another in the container, and only that one has the program's names.
    outside = tmp_path / "outside.map"
    outside.write_text("1000 1000 outside\n")
    link = f"mkdir -p {tmp_path} && ln -s {outside} /tmp/perf-1.map"
    batches, _ = quartet.record([*IN_CONTAINER, WITH_OWN_TMP, workload("jit"), "map", link])
    assert batches.samples("cpu").under("first query")
    assert outside.read_text() == "1000 1000 outside\n"


@pytest.mark.tools("node")
def test_nodes_output_is_unchanged_in_a_folder_that_it_cannot_write(quartet, tmp_path):
    read_only = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mkdir ro && mount -t tmpfs -o ro none ro && cd ro && exec "$@"',
        "sh",
    ]
    result = quartet.run("record", "-o", tmp_path / "out", "--", "node", "-e", "console.log('ok')", prefix=read_only)
    assert (result.returncode, result.stdout) == (0, "ok\n")
