"""Each analysis writes the same tables on one thread, on two, and on a cluster."""

import os
import threading
import time

import pytest
from clusters import start_cluster

from methylens.cli.demo import STEPS
from methylens.runtime import cluster as cluster_module

pytestmark = pytest.mark.slow
parametrize_steps = pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def assert_same_tables(demo, run_command, tmp_path, monkeypatch):
    monkeypatch.setenv("METHYLENS_SCRATCH", str(tmp_path))
    # Even the demo's small matrices then travel as Zarr.
    monkeypatch.setattr(cluster_module, "LARGE_BYTES", 50_000)

    def check_step(step, *options):
        status, output = run_command(
            *step.build_arguments(demo), *options, "--out", tmp_path / "repeated"
        )
        assert status == 0, output
        first, repeated = read_tables(demo / step.name), read_tables(tmp_path / "repeated")
        assert first and first.keys() == repeated.keys()
        assert [name for name in first if first[name] != repeated[name]] == []

    return check_step


def read_tables(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*.tsv")
    }


@parametrize_steps
def test_one_thread(step, assert_same_tables):
    assert_same_tables(step, "--threads", 1)


@parametrize_steps
def test_a_cluster(step, assert_same_tables, cluster):
    assert_same_tables(step, "--scheduler", cluster.address)


def test_a_cluster_that_loses_a_busy_worker(assert_same_tables, tmp_path):
    finished = threading.Event()

    def kill_busy_worker(cluster, processes):
        while not finished.is_set():
            for address, keys in cluster.client.processing().items():
                if any("run" in str(key) for key in keys):
                    return processes[address].kill()
            time.sleep(0.002)
        return None

    with start_cluster(tmp_path) as cluster:
        by_id = {worker.pid: worker for worker in cluster.workers}
        ids = cluster.client.run(os.getpid)
        processes = {address: by_id[pid] for address, pid in ids.items()}
        killer = threading.Thread(target=kill_busy_worker, args=(cluster, processes))
        killer.start()
        try:
            step = next(step for step in STEPS if step.name == "probes")
            assert_same_tables(step, "--scheduler", cluster.address)
        finally:
            finished.set()
            killer.join()
        assert sorted(worker.poll() or 0 for worker in cluster.workers) == [-9, 0]
