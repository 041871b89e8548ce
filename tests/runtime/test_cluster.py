import os
import socket

import numpy as np
import pytest
from clusters import start_cluster

from methylens import InputError
from methylens.runtime.arrays import SharedRows
from methylens.runtime.parallel import Workers, split_range


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(autouse=True)
def shared_directory(tmp_path, monkeypatch):
    (tmp_path / "shared_directory").mkdir()
    monkeypatch.setenv("METHYLENS_SCRATCH", str(tmp_path / "shared_directory"))
    return tmp_path / "shared_directory"


def test_a_large_matrix_travels_as_zarr_and_is_removed(cluster, shared_directory):
    matrix = np.random.default_rng(0).random((50_000, 100), np.float32)
    blocks = [*split_range(len(matrix), 20_000), np.array([49_000, 3, 3, 17])]

    def sum_rows(block, rows):
        return type(rows.matrix).__module__, rows.take(block).sum(axis=1)

    workers = Workers(scheduler=cluster.address)
    outputs = workers.map(sum_rows, blocks, label="", shared={"rows": SharedRows(matrix)})
    for block, (module, actual) in zip(blocks, outputs, strict=True):
        assert module.startswith("zarr")
        assert np.array_equal(actual, matrix[block].sum(axis=1))
    assert not list(shared_directory.iterdir())


def test_a_users_client_stays_open_and_errors_come_back(cluster):
    def reject_block(block):
        raise InputError(f"block {block} is bad")

    with pytest.raises(InputError, match="block 0 is bad"):
        Workers(scheduler=cluster.client).map(reject_block, range(3), label="")
    assert Workers(scheduler=cluster.client).map(len, [(len, "ab"), ()], label="") == [2, 0]


def test_blocks_of_a_killed_worker_run_again(tmp_path):
    def double_block(block, marker):
        if block == 30 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)
        return 2 * block

    with start_cluster(tmp_path) as cluster:
        shared = {"marker": tmp_path / "killed"}
        workers = Workers(scheduler=cluster.address)
        actual = workers.map(double_block, range(200), label="", shared=shared)
        assert len(cluster.client.nthreads()) == 1
    assert actual == list(range(0, 400, 2))


def test_an_unreachable_scheduler_is_refused_before_any_reading(run_command, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        status, output = run_command(
            *("differential", "absent.tsv", "--group", "g", "--contrast", "a", "b"),
            *("--scheduler", address, "--out", tmp_path / "out"),
        )
    assert status == 2
    assert f"No Dask scheduler responds at {address}" in output
