import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from methylens.cli.main import run_cli

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# Commands started by tests inherit this, so none of them can reach a live service.
os.environ["METHYLENS_OFFLINE"] = "1"


def pytest_addoption(parser):
    parser.addoption(
        "--fail-on-skip", action="store_true", help="fail if an oracle or data set is missing"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    # Read before yielding: the unittest plugin then converts scikit-learn's own `SkipTest`.
    is_skipped = call.excinfo is not None and call.excinfo.errisinstance(pytest.skip.Exception)
    report = yield
    if is_skipped and item.config.getoption("--fail-on-skip"):
        report.outcome, report.longrepr = "failed", f"--fail-on-skip: {call.excinfo.value}"
    return report


@pytest.fixture(scope="session")
def real_data():
    """The directory of public cohorts named by METHYLENS_REAL_DATA."""
    directory = os.environ.get("METHYLENS_REAL_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip("METHYLENS_REAL_DATA does not name a directory")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The directory that `methylens demo` wrote, on two threads."""
    directory = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-m", "methylens", "demo", "--threads", "2"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "Warning" not in process.stderr
    return directory / "methylens-demo"


@pytest.fixture
def run_command(capsys):
    """Run `methylens ...` in this process; returns the exit status and all that it printed."""

    def call_cli(*arguments):
        status = run_cli([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return status, captured.out + captured.err

    return call_cli


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    getaddrinfo = socket.getaddrinfo

    def resolve_loopback(host, *arguments, **options):
        assert host in (None, "", "127.0.0.1", "::1", "localhost"), f"a test looked up {host}"
        return getaddrinfo(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
