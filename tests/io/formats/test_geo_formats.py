"""Series matrices and MINiML families, made up in GEO's layouts."""

import gzip
import io
import tarfile

import pandas as pd
import pytest

from methylens import InputError
from methylens.io.loading import load_expression, load_methylation
from methylens.io.sample_sheets import join_sample_metadata, load_sample_sheet

EXPECTED = pd.DataFrame({"GSM1": [0.1, 0.8], "GSM2": [0.2, None]}, ["cg00000029", "cg00000108"])
HEADER = (
    '!Series_title\t"A simulated study, of 2"\n'
    '!Series_supplementary_file\t"ftp://example.org/GSE1_betas.txt.gz"\n\n'
    '!Sample_title\t"first"\t"second"\n'
    '!Sample_geo_accession\t"GSM1"\t"GSM2"\n'
    '!Sample_characteristics_ch1\t"age: 61"\t"tissue: blood"\n'
    '!Sample_characteristics_ch1\t"tissue: brain: cortex"\t""\n'
    '!Sample_platform_id\t"GPL21145"\t"GPL21145"\n'
    '!Sample_supplementary_file\t"x/GSM1_5723646052_R02C02_Grn.idat.gz"\t'
    '"x/GSM2_5723646052_R04C01_Grn.idat.gz"\n'
    '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\n'
)
ROWS = '"cg00000029"\t0.1\t0.2\n"cg00000108"\t0.8\tnull\n'
END = "!series_matrix_table_end\n"
SERIES = HEADER + ROWS + END


@pytest.mark.parametrize("block", [32, 1 << 21])
@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(SERIES.encode()),
        SERIES.replace("\n", "\t\t\r\n"),
        SERIES.replace("\t", ","),
        SERIES.strip().encode("utf-16"),
    ],
)
def test_a_series_matrix(content, block, write_file, assert_matrix_equal, monkeypatch):
    monkeypatch.setattr("methylens.io.files._BLOCK_BYTES", block)
    matrix = load_methylation(write_file(content))
    assert_matrix_equal(matrix, EXPECTED)
    assert matrix.platform == "EPIC"
    assert list(matrix.samples["tissue"]) == ["brain: cortex", "blood"]
    assert list(matrix.samples["age"].fillna("")) == ["61", ""]


@pytest.mark.parametrize("content", [HEADER + ROWS, HEADER + ROWS[:-3], HEADER, HEADER[:150]])
def test_a_series_without_its_end_is_refused(content, write_file):
    with pytest.raises(InputError, match="truncated"):
        load_methylation(write_file(content))


def test_an_error_in_a_series_names_the_files_own_line(write_file):
    with pytest.raises(InputError, match="line 13 "):
        load_methylation(write_file(SERIES.replace("null", "failed")))


@pytest.mark.parametrize(
    "names",
    [["first", "second"], ["X5723646052_R02C02", "X5723646052_R04C01"], ["GSM1_a", "GSM2_b"]],
)
def test_an_empty_series_describes_a_supplementary_table(names, write_file):
    series = write_file(HEADER + END)
    with pytest.raises(InputError, match=r"2 samples.*supplementary files \('GSE1_betas.txt.gz'"):
        load_methylation(series)
    matrix = join_sample_metadata(load_methylation(EXPECTED.set_axis(names, axis=1)), series)
    assert list(matrix.samples["title"]) == ["first", "second"]
    assert matrix.samples["age"].iloc[0] == "61"


def build_sample_xml(name, platform):
    columns = ("ID_REF", "VALUE", "Odd Score", "Detection Pval")
    return (
        f'<Sample iid="{name}"><Title>{name} title</Title><Accession>{name}</Accession>'
        '<Channel position="1"><Characteristics tag="tissue">\nblood\n</Characteristics></Channel>'
        f'<Platform-Ref ref="{platform}"/><Data-Table>'
        + "".join(f"<Column><Name>{column}</Name></Column>" for column in columns)
        + f'<External-Data rows="2">\n{name}-tbl-1.txt\n</External-Data></Data-Table></Sample>'
    )


FAMILY = {
    "GSE1_family.xml": '<?xml version="1.0"?>\n<MINiML xmlns="http://example.org/MINiML">'
    + "".join(
        map(
            build_sample_xml,
            ["GSM1", "GSM2", "GSM3"],
            ["GPL13534", "GPL13534", "GPL570"],
            strict=False,
        )
    )
    + "</MINiML>",
    "GPL13534-tbl-1.txt": "cg00000029\tRBL2\n",
    "GSM1-tbl-1.txt": "cg00000029\t0.1\t7\t0\ncg00000108\t0.8\t8\t0\n",
    "GSM2-tbl-1.txt": "cg00000108\t0.9\t7\t0.4\ncg00000029\t0.2\t8\t0\n",
    "GSM3-tbl-1.txt": "1007_s_at\t9.5\t7\t0.4\n1053_at\t4.5\t8\t0\n",
}


def create_tar(files):
    compressed = io.BytesIO()
    with tarfile.open(fileobj=compressed, mode="w") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return compressed.getvalue()


@pytest.mark.parametrize("form", ["directory", "XML", "archive", "parts"])
def test_a_miniml_family(form, write_file, assert_matrix_equal, get_event_items):
    items = list(FAMILY.items())
    xml, *_ = [write_file(text, f"family/{name}") for name, text in items]
    write_file(gzip.compress(create_tar(dict(items[:3]))), "parts/GSE1_family.xml.tgz")
    source = {
        "directory": xml.parent,
        "XML": xml,
        "archive": write_file(gzip.compress(create_tar(FAMILY)), "GSE1_family.xml.tgz"),
        "parts": write_file(
            gzip.compress(create_tar(dict(items[3:]))), "parts/GSE1_family.xml.part2.tgz"
        ),
    }[form]
    matrix = load_methylation(source)
    assert_matrix_equal(matrix, EXPECTED)
    assert (matrix.platform, list(matrix.samples["tissue"])) == ("450K", ["blood", "blood"])
    assert get_event_items("on another platform") == ["GSM3"]
    assert_matrix_equal(
        load_expression(source), pd.DataFrame({"GSM3": [9.5, 4.5]}, ["1007_s_at", "1053_at"])
    )
    assert list(load_sample_sheet(xml).index) == ["GSM1", "GSM2", "GSM3"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (create_tar({**FAMILY, "GSM2-tbl-1.txt": "cg00000108\t0.9\t7\t0\n"}), "1 of 2 rows"),
        (create_tar(dict(list(FAMILY.items())[:3])), "not beside it: 'GSM2-tbl-1.txt'"),
        (create_tar({**FAMILY, "GSE1_family.xml": FAMILY["GSE1_family.xml"][:-9]}), "truncated"),
        (gzip.compress(create_tar(FAMILY))[:-30], "truncated"),
        (create_tar({**FAMILY, "../outside.txt": "text"}), "leads out of its directory"),
    ],
    ids=range(5),
)
def test_a_damaged_family_is_refused(content, cause, write_file):
    with pytest.raises(InputError, match=cause):
        load_methylation(write_file(content, "GSE1_family.xml.tgz"))


def test_a_raw_archive_of_one_table_a_sample(write_file, assert_matrix_equal):
    tables = {f"{name}.txt": EXPECTED[name].rename("Beta").to_csv() for name in EXPECTED}
    content = create_tar({**tables, "README.txt": "About"})
    assert_matrix_equal(load_methylation(write_file(content, "GSE1_RAW.tar")), EXPECTED)
    for length in (1024, 1100, 1600):
        with pytest.raises(InputError, match="truncated"):
            load_methylation(write_file(content[:length], "GSE1_RAW.tar"))
