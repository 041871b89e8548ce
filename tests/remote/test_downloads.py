import gzip
import random
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from methylens import InputError, fetch
from methylens.remote import client

PATH = "/ucsc/hg19/database/refGene.txt.gz"
CONTENT = gzip.compress(random.Random(0).randbytes(300_000))
NEWER = gzip.compress(random.Random(1).randbytes(300_000))


@pytest.fixture
def host(server):
    server.files[PATH] = CONTENT
    return server


def fetch_content(**options):
    return fetch("annotation", "hg19", **options)["hg19"].read_bytes()


def get_range_headers(server):
    return [headers["Range"] for headers in server.get_request_headers(PATH)]


def test_a_file_is_fetched_once_and_then_serves_offline(host, run_command, monkeypatch, downloads):
    status, output = run_command("fetch", "annotation", "HG19")
    assert (status, output) == (0, f"hg19: {downloads / 'hg19.refGene.txt.gz'}\n")
    monkeypatch.setenv("METHYLENS_OFFLINE", "1")
    assert fetch_content() == CONTENT
    assert len(host.log) == 1


def test_refresh_keeps_the_earlier_file_until_the_new_one_is_whole(host):
    fetch_content()
    host.files[PATH], host.faults[PATH] = NEWER, [404]
    with pytest.raises(InputError, match="404"):
        fetch_content(refresh=True)
    assert fetch_content() == CONTENT
    assert fetch_content(refresh=True) == NEWER


def test_a_busy_server_is_retried_after_its_retry_after(host, pauses):
    host.faults[PATH], host.retry_after = [429, 503], "7"
    assert fetch_content() == CONTENT
    host.faults[PATH], host.retry_after = [429], "86400"
    assert fetch_content(refresh=True) == CONTENT
    assert pauses == [7, 7, client.MAX_RETRY_AFTER_SECONDS]


def test_retries_are_bounded(host, list_downloads, run_command):
    host.faults[PATH] = [503] * 20
    status, output = run_command("fetch", "annotation", "hg19")
    assert (status, "503" in output, "try again later" in output) == (2, True, True)
    assert (len(host.log), list_downloads()) == (client.MAX_RETRIES + 1, [])


def test_an_interrupted_download_resumes(host):
    host.faults[PATH] = [("cut", 20_000)] * 10
    assert fetch_content() == CONTENT
    assert get_range_headers(host) == [None, *(f"bytes={20_000 * n}-" for n in range(1, 11))]


@pytest.mark.parametrize("later", [CONTENT, NEWER], ids=["same file", "changed file"])
def test_a_later_run_resumes_but_never_joins_two_releases(host, list_downloads, later):
    host.faults[PATH] = [("cut", 100_000), *[("cut", 0)] * (client.MAX_RETRIES + 1)]
    with pytest.raises(InputError, match="interrupted repeatedly"):
        fetch_content()
    assert list_downloads() == []
    host.files[PATH] = later
    assert fetch_content() == later
    assert get_range_headers(host)[-1] == "bytes=100000-"


@pytest.mark.parametrize("answer", ["whole", 400, 416])
def test_a_server_that_takes_no_range_starts_again(host, answer):
    host.faults[PATH] = [("cut", 100_000), answer]
    assert fetch_content() == CONTENT


def test_without_a_version_nothing_is_resumed(host):
    host.sends_etag, host.faults[PATH] = False, [("cut", 100_000)]
    assert fetch_content() == CONTENT
    assert get_range_headers(host) == [None, None]


def test_redirects_are_followed(host):
    host.files["/raw/moved.gz"], host.faults[PATH] = NEWER, [("moved", "/raw/moved.gz")]
    assert fetch_content() == NEWER


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html><p>Sign in to the campus network", "is a web page"),
        (CONTENT[:-9], "corrupt or truncated"),
        (CONTENT[:500] + b"x" + CONTENT[501:], "corrupt or truncated"),
    ],
    ids=["empty", "page", "short", "changed"],
)
def test_an_invalid_response_is_removed(host, list_downloads, content, fault):
    host.files[PATH] = content
    with pytest.raises(InputError, match=fault):
        fetch_content()
    assert list_downloads() == []
    host.files[PATH] = CONTENT
    assert fetch_content() == CONTENT


def test_two_runs_at_once_download_once(host):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: fetch_content(), range(4))) == [CONTENT] * 4
    assert len(host.log) == 1


def test_a_full_disk_is_refused_before_the_download(host, monkeypatch, list_downloads):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match="METHYLENS_CACHE"):
        fetch_content()
    assert list_downloads() == []


def test_an_unreachable_mirror_is_named_without_its_password(server, monkeypatch):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        host_and_port = f"127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setenv("METHYLENS_UCSC_URL", f"http://me:secret@{host_and_port}")
        with pytest.raises(
            InputError, match=f"{host_and_port}.* cannot be reached.*`gene_models`"
        ) as error:
            fetch_content()
    assert "secret" not in str(error.value)


def test_offline_sends_no_request(host, monkeypatch):
    monkeypatch.setenv("METHYLENS_OFFLINE", "1")
    with pytest.raises(InputError, match=r"METHYLENS_OFFLINE.*refGene.txt.gz.*`gene_models`"):
        fetch_content()
    assert host.log == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["geo"], "Name what to fetch"),
        (["geo", "GSM12"], "not a GEO series"),
        (["geo", "../GSE1"], "not a GEO series"),
        (["gdc", "../x"], "not a GDC project"),
        (["gdc", "TCGA-BRCA", "--platform", "850K"], "no platform"),
        (["annotation", "450"], "Did you mean '450K'"),
        (["genesets", "../x"], "Enrichr library"),
    ],
)
def test_bad_names_are_refused_before_any_request(server, run_command, arguments, message):
    status, output = run_command("fetch", *arguments)
    assert (status, message in output, server.log) == (2, True, [])
