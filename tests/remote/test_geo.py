import gzip
import io
import tarfile

import pytest

import methylens
from methylens import InputError, fetch

SERIES = "/geo/series/GSE90nnn/GSE90496"


def build_matrix(rows='"cg00000029"\t0.25\n"cg00000108"\t0.75\n'):
    head = '!Series_title\t"x"\n!Sample_geo_accession\t"GSM1"\n!series_matrix_table_begin\n'
    return gzip.compress(f'{head}"ID_REF"\t"GSM1"\n{rows}!series_matrix_table_end\n'.encode())


def build_archive(members, mode="w:gz"):
    """A member whose content is text, not bytes, is a link to it."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname, content = tarfile.SYMTYPE, content, b""
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(("series", "group"), [("GSE7", "GSEnnn"), ("GSE109379", "GSE109nnn")])
def test_a_series_matrix_is_fetched_and_readable(server, series, group):
    directory = f"/geo/series/{group}/{series}/matrix/"
    server.files[f"{directory}{series}_series_matrix.txt.gz"] = build_matrix()
    server.faults[directory] = [429, ("cut", 10)]
    (path,) = fetch("geo", series.lower()).values()
    assert methylens.read(path).X.tolist() == [[0.25, 0.75]]


def test_a_series_on_several_platforms_gives_a_matrix_for_each(server, run_command):
    names = [f"GSE90496-{gpl}_series_matrix.txt.gz" for gpl in ("GPL135", "GPL13534")]
    server.files |= {f"{SERIES}/matrix/{name}": build_matrix() for name in names}
    assert list(fetch("geo", "GSE90496", match="gpl135")) == names[:1]
    status, output = run_command("fetch", "geo", "GSE90496")
    assert status == 0
    assert all(text in output for text in ("2 matrices", *names))
    with pytest.raises(InputError, match=r"GPL13534.*`match`"):
        fetch("geo", "GSE90496", match="GPL96")


def test_an_empty_table_points_to_the_supplements(server, run_command):
    server.files[f"{SERIES}/matrix/GSE90496_series_matrix.txt.gz"] = build_matrix("")
    assert "fetch geo GSE90496 --part suppl" in run_command("fetch", "geo", "GSE90496")[1]


def test_the_raw_archive_is_fetched_only_on_request(server):
    server.files[f"{SERIES}/suppl/GSE90496_beta values.txt.gz"] = gzip.compress(b"x")
    server.files[f"{SERIES}/suppl/GSE90496_RAW.tar"] = build_archive({"GSM1.txt": b"one"}, "w")
    server.files[f"{SERIES}/suppl/filelist.txt"] = b"list"
    assert list(fetch("geo", "GSE90496", part="suppl")) == ["GSE90496_beta values.txt.gz"]
    (directory,) = fetch("geo", "GSE90496", part="suppl", match="RAW").values()
    assert [(path.name, path.read_text()) for path in directory.iterdir()] == [("GSM1.txt", "one")]


def test_the_parts_of_a_family_unpack_into_one_directory(server, list_downloads):
    first, second = (f"{SERIES}/miniml/GSE90496_family.xml{part}.tgz" for part in ("", ".part2"))
    server.files[first] = build_archive({"GSE90496_family.xml": b"<x/>", "./GSM1-tbl-1.txt": b"1"})
    server.files[second], server.faults[second] = build_archive({"GSM2-tbl-1.txt": b"2"}), [404]
    with pytest.raises(InputError, match="404"):
        fetch("geo", "GSE90496", part="miniml")
    assert list_downloads() == []
    (directory,) = fetch("geo", "GSE90496", part="miniml").values()
    names = sorted(path.name for path in directory.iterdir())
    assert names == ["GSE90496_family.xml", "GSM1-tbl-1.txt", "GSM2-tbl-1.txt"]
    assert len(server.get_request_headers(first)) == 1


@pytest.mark.parametrize(
    "name", ["../../escaped", "{tmp}/escaped", "a\\..\\..\\escaped", "C:escaped"]
)
def test_an_archive_with_unsafe_paths_is_refused(server, list_downloads, tmp_path, name):
    members = {"GSM1-tbl-1.txt": b"1", name.format(tmp=tmp_path): b"x"}
    server.files[f"{SERIES}/miniml/GSE90496_family.xml.tgz"] = build_archive(members)
    with pytest.raises(InputError, match="out of its directory"):
        fetch("geo", "GSE90496", part="miniml")
    assert list_downloads() == list(tmp_path.rglob("*escaped")) == []


def test_links_in_an_archive_are_not_made(server, tmp_path):
    members = {"door": str(tmp_path), "door/escaped": b"x"}
    server.files[f"{SERIES}/miniml/GSE90496_family.xml.tgz"] = build_archive(members)
    (directory,) = fetch("geo", "GSE90496", part="miniml").values()
    assert list(tmp_path.rglob("escaped")) == [directory / "door/escaped"]
    assert not (directory / "door").is_symlink()


def test_a_listing_cannot_name_a_file_outside_the_cache(server):
    server.files[f"{SERIES}/matrix/"] = b'<a href="GSE90496%2F..%2F..%2Fescaped">x</a>'
    with pytest.raises(InputError, match="lists no matrix files"):
        fetch("geo", "GSE90496")


@pytest.mark.parametrize("status", [403, 404])
def test_an_unknown_series_is_named(server, status):
    server.faults[f"{SERIES}/matrix/"] = [status]
    with pytest.raises(InputError, match=r"GSE90496\. Check the accession"):
        fetch("geo", "GSE90496")
