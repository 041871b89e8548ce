from types import SimpleNamespace

import pytest
from services import Services

from methylens.remote import client, kegg
from methylens.remote.services import BASE_URLS


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """An empty cache. Returns the directory of its downloads."""
    # Kernels choose their directory on import, and would otherwise compile for every test.
    import methylens.io.api  # noqa: F401

    monkeypatch.setenv("METHYLENS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/downloads"


@pytest.fixture
def server(downloads, monkeypatch):
    """Every service is mirrored on loopback, and only then are downloads allowed."""
    with Services() as services:
        for name in BASE_URLS:
            monkeypatch.setenv(f"METHYLENS_{name.upper()}_URL", f"{services.address}/{name}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("METHYLENS_OFFLINE")
        monkeypatch.setattr(client, "INITIAL_BACKOFF_SECONDS", 0.001)
        monkeypatch.setattr(kegg, "REQUEST_INTERVAL_SECONDS", 0)
        yield services
        services.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between retries, recorded and not waited for."""
    delays = []
    clock = SimpleNamespace(sleep=delays.append)
    monkeypatch.setattr("urllib3.util.retry.time", clock)
    return delays


@pytest.fixture
def list_downloads(downloads):
    """Lists the files that look like finished downloads."""

    def list_completed():
        paths = (path.relative_to(downloads) for path in downloads.rglob("*") if path.is_file())
        return sorted(str(p) for p in paths if not any(part[0] == "." for part in p.parts))

    return list_completed
