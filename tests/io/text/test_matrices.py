"""Matrices in text and workbooks, as people save them."""

import bz2
import gzip
import io
import lzma
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pandas as pd
import pytest

import methylens
from methylens import InputError
from methylens.io.loading import load_expression, load_matrix, load_methylation


def create_zip(content):
    compressed = io.BytesIO()
    with zipfile.ZipFile(compressed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("betas.csv", content)
        archive.writestr("__MACOSX/._betas.csv", "metadata")
    return compressed.getvalue()


def create_workbook(table, **options):
    content = io.BytesIO()
    table.to_excel(content, **options)
    return content.getvalue()


def insert_line(table, index, line):
    lines = table.to_csv().splitlines()
    lines.insert(index, line)
    return "\n".join(lines)


SAVED = {
    "tabs": lambda t: t.to_csv(sep="\t", na_rep="NA"),
    "spaces": lambda t: t.to_csv(sep=" ", na_rep="NaN"),
    "decimal commas": lambda t: t.to_csv(sep=";", decimal=",", na_rep="null"),
    "decimal commas and tabs": lambda t: t.to_csv(sep="\t", decimal=","),
    "quoted decimal commas": lambda t: t.to_csv(decimal=","),
    "all quoted": lambda t: t.to_csv(quoting=1),
    "padded": lambda t: t.to_csv().replace(",", " , "),
    "exponents": lambda t: t.to_csv(float_format="%.4E"),
    "percent signs": lambda t: t.to_csv(float_format=lambda value: f"{100 * value:.2f}%"),
    "Windows line ends": lambda t: t.to_csv(lineterminator="\r\n"),
    "old Mac line ends": lambda t: t.to_csv(lineterminator="\r"),
    "no last line end": lambda t: t.to_csv().strip(),
    "byte order mark": lambda t: t.to_csv().encode("utf-8-sig"),
    "UTF-16": lambda t: t.to_csv(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda t: ("\ufeff" + t.to_csv()).encode("utf-16-be"),
    "Windows-1252": lambda t: t.to_csv().encode("cp1252"),
    "accents apart": lambda t: t.to_csv().replace("ü", "u\u0308"),
    "title": lambda t: "Beta values, cohort 2\n\n" + t.to_csv(),
    "padded title": lambda t: "Beta values,,,,,,\n,,,,,,\n" + t.to_csv() + ",,,,,,\n",
    "separator hint": lambda t: "sep=;\n" + t.to_csv(sep=";"),
    "comments": lambda t: "# made by minfi\n# on Monday\n" + t.to_csv() + "# end\n",
    "code fence": lambda t: "```csv\n" + t.to_csv() + "```\n",
    "empty row": lambda t: insert_line(t, 4, ""),
    "groups above": lambda t: insert_line(t, 0, ",Tumour,,,Normal,,"),
    "groups below": lambda t: insert_line(t, 1, "group,a,a,a,b,b,b"),
    "ages below": lambda t: insert_line(t, 1, "age,61,45,70,38,59,66"),
    "header again": lambda t: insert_line(t, 7, t.to_csv().split("\n")[0]),
    "totals": lambda t: insert_line(t, 13, "Total,5,6,7,5,6,7"),
    "R's write.table": lambda t: t.to_csv(sep=" ", index_label=False, quoting=2, na_rep="NA"),
    "R's write.csv": lambda t: t.rename_axis("").to_csv(quoting=2),
    "row numbers": lambda t: t.reset_index().to_csv(),
    "names last": lambda t: t.reset_index().iloc[:, ::-1].to_csv(index=False),
    "samples in rows": lambda t: t.T.to_csv(),
    "samples in rows, in capitals": lambda t: t.T.rename(columns=str.upper).to_csv(),
    "samples in rows with totals": lambda t: t.assign(Total=t.sum(axis=1)).T.to_csv(),
    "annotation": lambda t: t.assign(CHR=1, MAPINFO=1500, Gene="A;B", logFC=0.5).to_csv(),
    "a column of bead counts": lambda t: t.assign(Beads=14).to_csv(),
    "long": lambda t: t.rename_axis(columns="Sample").melt(ignore_index=False).to_csv(),
    "an end-of-file mark": lambda t: t.to_csv() + "\x1a",
    "gzip": lambda t: gzip.compress(t.to_csv().encode()),
    "gzip twice": lambda t: gzip.compress(gzip.compress(t.to_csv().encode())),
    "bzip2": lambda t: bz2.compress(t.to_csv().encode(), 1),
    "xz": lambda t: lzma.compress(t.to_csv().encode()),
    "zip": lambda t: create_zip(t.to_csv()),
    "xlsx": create_workbook,
    "xlsx from C4": lambda t: create_workbook(t, startrow=3, startcol=2),
    "Parquet": lambda t: t.to_parquet(),
    "Parquet without an index": lambda t: t.reset_index().to_parquet(),
    "Xena": lambda t: t.rename_axis("Composite Element REF").to_csv(sep="\t", na_rep="NA"),
    "M-values": lambda t: np.log2(t / (1 - t)).to_csv(),
    "percentages": lambda t: (100 * t).to_csv(),
}


@pytest.mark.parametrize("variant", SAVED)
def test_every_way_of_saving_gives_the_same_betas(variant, betas, write_file, assert_matrix_equal):
    assert_matrix_equal(
        load_methylation(write_file(SAVED[variant](betas), "an extension that lies.tsv")), betas
    )


@pytest.mark.parametrize("name", ["µg", "5°C", "Ørsted\u20132", "é", "€1"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_names_survive_each_encoding(name, encoding, write_file):
    path = write_file(f"{name}\tB\ncg00000029\t0.1\t0.2\n".encode(encoding))
    assert list(load_methylation(path).sample_names) == [name, "B"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_file_of_many_blocks(encoding, betas, write_file, assert_matrix_equal, monkeypatch):
    monkeypatch.setattr("methylens.io.files._BLOCK_BYTES", 64)
    assert_matrix_equal(
        load_methylation(write_file(betas.to_csv(lineterminator="\r\n").encode(encoding))), betas
    )


def test_what_is_dropped_is_listed(betas, write_file, get_event_items):
    table = betas.assign(CHR=1, Gene="A")
    matrix = load_methylation(write_file("A title\n" + insert_line(table, 1, "age,6,4,7,3,5,6,,")))
    assert get_event_items("columns that are not samples") == ["CHR", "Gene"]
    assert get_event_items("lines above the table") == ["A title"]
    assert list(matrix.samples["age"]) == list("647356")


@pytest.mark.parametrize("text", ["failed", "#DIV/0!", "0.5.1", "<0.01", "0.3x", "1e", "NAB"])
def test_text_among_values_names_the_cell(text, betas, write_file):
    table = betas.astype(object)
    table.iloc[6, 2] = text
    location = rf"line 8 \('{betas.index[6]}'\), column 'S3' holds '{text}'"
    with pytest.raises(InputError, match=location):
        load_methylation(write_file(table.to_csv()))
    with pytest.raises(InputError, match="row 7 of column 'S3'"):
        load_methylation(table)


def test_a_workbooks_error_is_no_missing_value(betas, tmp_path):
    book = openpyxl.load_workbook(io.BytesIO(create_workbook(betas, startrow=1, startcol=1)))
    book.active["D4"] = "#DIV/0!"
    book.save(tmp_path / "betas.xlsx")
    with pytest.raises(InputError, match="column 'S2' holds '#DIV/0!'"):
        load_methylation(tmp_path / "betas.xlsx")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: gzip.compress(text)[:-20], "truncated"),
        (lambda text: gzip.compress(text)[:-4], "truncated"),
        (lambda text: create_zip(text)[:-30], "truncated"),
        (lambda text: text[:-25], "truncated"),
        (lambda text: text.replace(b"S3", b"S2"), "duplicate sample names: 'S2'"),
        (lambda text: text.partition(b"\n")[2], "no header"),
        (lambda text: text.partition(b"\n")[0], "no table of numbers"),
        (lambda text: b"", "empty"),
        (lambda text: bytes(range(256)), "not text"),
        (lambda text: b"<!DOCTYPE html><html>404</html>", "web page"),
        (lambda text: gzip.compress(b"IDAT\3\0\0\0"), "methylens idat"),
    ],
)
def test_damaged_files_are_refused(damage, cause, betas, write_file):
    with pytest.raises(InputError, match=rf"input\.txt.*{cause}"):
        load_methylation(write_file(damage(betas.to_csv().encode())))


def test_detection_p_values_mask_and_are_never_samples(write_file, assert_matrix_equal):
    text = (
        "ID_REF\tA\tDetection Pval\tB\tDetection Pval\n"
        "cg00000029\t0.1\t0\t0.2\t0.3\ncg00000108\t0.8\t0.06\t0.9\t0.05\n"
    )
    expected = pd.DataFrame({"A": [0.1, None], "B": [None, 0.9]}, ["cg00000029", "cg00000108"])
    assert_matrix_equal(load_methylation(write_file(text)), expected)


@pytest.mark.parametrize(
    "names",
    [
        ("{} Unmethylated Signal", "{} Methylated Signal"),
        ("{}.Signal_A", "{}.Signal_B"),
        ("Unmethylated_{}", "Methylated_{}"),
    ],
)
def test_signals_become_betas(names, write_file, assert_matrix_equal):
    header = ",".join(name.format(sample) for sample in ("S1", "S2") for name in names)
    path = write_file(f"ID_REF,{header}\ncg00000029,600,300,0,0\ncg00000108,100,1800,50,Inf\n")
    expected = pd.DataFrame({"S1": [0.3, 0.9]}, ["cg00000029", "cg00000108"])
    assert_matrix_equal(load_methylation(path), expected)


def test_a_genomestudio_report(write_file, assert_matrix_equal, get_event_items):
    measures = ("AVG_Beta", "Intensity", "Signal_A", "Signal_B", "Detection Pval")
    names = "\t".join(f"{sample}.{measure}" for sample in ("A 1", "B") for measure in measures)
    text = (
        "[Header]\nGSGX Version\t1.9.0\nReport Date\t1/2/2020 10:00 AM\nNormalization\tnone\n"
        f"[Sample Methylation Profile]\nIndex\tTargetID\tProbeID_A\t{names}\tENHANCER\tRANK\tCHR\n"
        "1\tcg00000029\t14782418\t0.45\t900\t500\t400\t0\t0.5\t80\t40\t40\t0.2\t\t7\t16\n"
        "2\tcg00000108\t12709357\t0.91\t900\t100\t800\t0\t0.8\t90\t10\t80\t0\t\t1\tX\n"
        "[Control Probe Profile]\nIndex\tTargetID\tA 1.Signal_Grn\n1\tNEGATIVE\t200\n"
    )
    expected = pd.DataFrame({"A 1": [0.45, 0.91], "B": [None, 0.8]}, ["cg00000029", "cg00000108"])
    assert_matrix_equal(load_methylation(write_file(text)), expected)
    assert {"ENHANCER", "RANK", "B.Intensity"} <= set(
        get_event_items("columns that are not samples")
    )


def test_tcga_merged_files_with_two_header_lines(write_file, assert_matrix_equal):
    samples = "".join(f"\t{name}" * 4 for name in ("TCGA-AB-0001-01", "TCGA-AB-0002-01"))
    measures = "\tBeta_value\tGene_Symbol\tChromosome\tGenomic_Coordinate" * 2
    text = (
        f"Hybridization REF{samples}\nComposite Element REF{measures}\n"
        "cg00000029\t0.2\tRBL2\t16\t53468112\t0.3\tRBL2\t16\t53468112\n"
    )
    expected = pd.DataFrame({"TCGA-AB-0001-01": 0.2, "TCGA-AB-0002-01": 0.3}, ["cg00000029"])
    assert_matrix_equal(load_methylation(write_file(text)), expected)


def test_pooled_studies_keep_every_sample_however_it_is_named(
    betas, write_file, assert_matrix_equal
):
    betas.columns = ["GSM1", "GSM2", "A.AVG_Beta", "B.AVG_Beta", "X1M2", "C AVG_Beta"]
    for table in (betas, betas.assign(**{"A.Detection Pval": 0, "B.Detection Pval": 0})):
        assert_matrix_equal(load_methylation(write_file(table.to_csv())), betas)


def test_samples_whose_names_sound_like_measures(betas, write_file, assert_matrix_equal):
    betas.columns = ["control", "TGF beta", "MGMT methylated", "MGMT unmethylated", "a", "b"]
    assert_matrix_equal(load_methylation(write_file(betas.to_csv())), betas)


@pytest.mark.parametrize("suffixes", [("_TC11", "_TC12", "_BC21"), ("", "", "")])
def test_replicate_probes_are_averaged(suffixes, write_file):
    rows = zip(suffixes, ("0.2", "0.4", "NA"), strict=True)
    text = "id,S\n" + "".join(f"cg00002033{suffix},{value}\n" for suffix, value in rows)
    matrix = load_methylation(write_file(text))
    assert matrix.to_frame()["S"].to_dict() == {"cg00002033": pytest.approx(0.3)}
    assert matrix.platform == ("EPICv2" if suffixes[0] else None)


def test_other_kinds_of_row_are_counted(betas, get_event_items):
    others = {"rs10033147": 0, "ch.1.1234R": 1, "ctl_10627500": 2, "NEGATIVE": 3}
    matrix = load_methylation(
        betas.rename({betas.index[index]: name for name, index in others.items()})
    )
    assert set(others) & set(matrix.feature_names) == {"ch.1.1234R"}
    assert get_event_items("SNP probes") == ["rs10033147"]
    assert get_event_items("control probes") == ["ctl_10627500", "NEGATIVE"]


def test_infinities_and_empty_samples(betas, write_file, assert_matrix_equal, get_event_items):
    irregular = betas.assign(empty=np.nan)
    irregular.iloc[0, 0], betas.iloc[0, 0] = np.inf, np.nan
    assert_matrix_equal(load_methylation(write_file(irregular.to_csv())), betas)
    assert get_event_items("samples without any value") == ["empty"]


@pytest.mark.parametrize(
    "change",
    [
        lambda t: 14 * t,
        lambda t: 9000 * t,
        lambda t: (8 * t - 4).set_axis([f"ZNF{index}" for index in range(12)]),
        lambda t: pd.concat([t, t.add_prefix("b")], axis=1) - 0.5,
    ],
)
def test_values_on_no_methylation_scale_are_refused(change, betas):
    with pytest.raises(InputError, match="does not look like methylation"):
        load_methylation(change(betas))


def test_a_stated_scale_is_used(betas, assert_matrix_equal):
    assert_matrix_equal(load_methylation(betas - 0.5, scale="centred"), betas)
    assert_matrix_equal(load_methylation(20 * betas, scale="percent"), betas / 5)


def test_one_stray_value_or_column_is_named(betas):
    with pytest.raises(InputError, match="are not: 'S3'"):
        load_methylation((100 * betas).assign(S3=betas["S3"])[["S3", "T5"]])
    with pytest.raises(InputError, match="are not: 'S3'"):
        load_methylation((8 * betas - 4).assign(S3=betas["S3"])[["S3", "T5"]])
    betas.iloc[1, 1] = -999
    with pytest.raises(InputError, match="column 'S2' holds -999"):
        load_methylation(betas)


def test_methylation_is_refused_as_expression(betas):
    with pytest.raises(InputError, match="given as expression"):
        load_expression(betas)


COUNTS = pd.DataFrame(
    {"A": [1234567, 384, 2123, 7001], "B": [12, 45001, 900, 3050]},
    pd.Index(["TP53", "EGFR", "XIST", "MYC"], name="gene"),
)


@pytest.mark.parametrize(
    "save",
    [
        lambda t: t.map("{:,}".format).to_csv(),
        lambda t: t.map("{:,}".format).to_csv(sep="\t"),
        lambda t: t.map("{:,}".format).to_csv(sep="\t").replace(",", "."),
        lambda t: t.map("{:,}".format).to_csv(sep=";").replace(",", "\u00a0"),
        lambda t: t.reset_index().iloc[:, ::-1].to_csv(index=False),
        lambda t: t.to_csv() + "Total,9,9\n__no_feature,5,5\n",
    ],
)
def test_counts(save, write_file, assert_matrix_equal):
    assert_matrix_equal(load_matrix(write_file(save(COUNTS)), "counts"), COUNTS)


@pytest.mark.parametrize("mark", ",.")
def test_a_mark_that_could_mean_thousands_is_refused(mark, write_file):
    text = COUNTS[1:].map("{:,}".format).to_csv(sep="\t").replace(",", mark)
    with pytest.raises(InputError, match="decimal mark or a thousands separator"):
        load_matrix(write_file(text), "counts")


def test_integers_name_rows_only_under_a_fitting_header(write_file):
    entrez = load_matrix(write_file("EntrezID,A,B\n7157,5,6\n1956,7,8\n"), "counts")
    assert list(entrez.feature_names) == ["7157", "1956"]
    with pytest.raises(InputError, match="first column holds numbers"):
        load_matrix(write_file(COUNTS.to_csv(index=False)), "counts")


def test_expression_reaches_log2(assert_matrix_equal):
    assert_matrix_equal(load_expression(COUNTS), np.log2(COUNTS + 1))
    assert_matrix_equal(load_expression(np.log10(COUNTS), scale="log10"), np.log2(COUNTS))
    assert_matrix_equal(load_expression(np.log2(COUNTS)), np.log2(COUNTS))


def test_a_callers_table_is_not_changed(betas):
    original = np.log2(betas / (1 - betas)).astype(np.float32)
    before = original.copy()
    load_methylation(original)
    pd.testing.assert_frame_equal(original, before)


def test_the_first_accent_may_come_in_any_block(write_file, monkeypatch):
    monkeypatch.setattr("methylens.io.files._BLOCK_BYTES", 64)
    text = "gene,A\n" + "".join(f"ZNF{index},5\n" for index in range(100)) + "Protéine,7\n"
    for encoding in ("cp1252", "utf-8"):
        assert (
            load_matrix(write_file(text.encode(encoding)), "data").feature_names[-1] == "Protéine"
        )


def test_the_scan_keeps_to_the_threads_of_the_run(betas, write_file, monkeypatch):
    thread_counts = []

    def create_executor(thread_count):
        thread_counts.append(thread_count)
        return ThreadPoolExecutor(thread_count)

    monkeypatch.setattr("methylens.io.formats.delimited.ThreadPoolExecutor", create_executor)
    methylens.check_sample_quality(write_file(betas.to_csv()), threads=1)
    assert thread_counts == [1]
