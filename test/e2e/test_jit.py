"""Programs that list their generated code in a perf map or a jitdump."""

import pytest

from support.paths import workload

pytestmark = pytest.mark.root

# Its own PIDs and its own /tmp, into which the second argument may put something first.
IN_CONTAINER = ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c"]
WITH_OWN_TMP = 'exec 3<"$0"; mount -t tmpfs none /tmp && eval "$2" && exec /proc/self/fd/3 "$1"'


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
