"""scripts/test-deploy runs these tests, with the fixtures of test/e2e."""

import pytest
from cluster import Cluster
from deployed import Site
from kubelet import Kubelet
from runtime import Runtime

from support.processes import Processes


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("cluster")) as processes:
        yield Cluster(processes)


@pytest.fixture
def runtime(tmp_path):
    (tmp_path / "node").mkdir()
    with Processes(tmp_path / "node") as processes:
        started = Runtime(processes)
        yield started
    started.remove()


@pytest.fixture
def site(cluster, runtime):
    made = Site(cluster, Kubelet(cluster, runtime))
    yield made
    made.remove()


@pytest.fixture
def assert_four_profiles(assert_close):
    """Compares the samples that have these labels with what four_ways measured."""

    def check(batches, figures, **labels):
        for kind, sample_type, function, tolerance in [
            ("cpu", "cpu", "compute", 0.15),
            ("alloc", "alloc_space", "allocate", 0.1),
            ("lock", "delay", "contend", 0.15),
            ("offcpu", "off_cpu", "nap", 0.15),
        ]:
            samples = batches.samples(kind).labelled(**labels)
            measured = samples.under("work", function).total(sample_type)
            stolen = figures.get(f"{function}.blocked", 0)
            assert_close(function, measured, figures[function], tolerance, samples.describe(sample_type), stolen)

    return check
