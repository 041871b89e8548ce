"""Sample sheets, labels, lists, and joining by name."""

import numpy as np
import pandas as pd
import pytest

from methylens import InputError
from methylens.data.labels import get_labels, infer_column_types
from methylens.data.matching import match_names
from methylens.data.pairing import get_patient_ids, pair_samples
from methylens.io.loading import load_matrix, load_methylation
from methylens.io.sample_sheets import join_sample_metadata, load_sample_sheet
from methylens.io.tables import read_list, read_table

SHEET = pd.DataFrame(
    {"group": ["Tumour", "Normal, old"], "age": [61, 45], "purity": [0.5, np.nan]},
    pd.Index(["Zoë", "007"], name="sample"),
)
ILLUMINA = (
    "[Header],,,\nDate,3/18/2012,,\n,,,\n[Data],,,\n"
    "Sample_Name,Sample_Group,Sentrix_ID,Sentrix_Position\n"
    "one,a,5723646052,R02C02\ntwo,b,5723646052,R04C01\n"
)


def load_typed_sheet(source):
    return infer_column_types(load_sample_sheet(source))


def create_matrix(*samples):
    values = np.arange(len(samples))[None] / 100
    return load_methylation(pd.DataFrame(values, ["cg00000029"], list(samples)))


@pytest.mark.parametrize(
    "save",
    [
        lambda t: t.to_csv(),
        lambda t: t.to_csv(sep=";", decimal=",", lineterminator="\r\n").encode("cp1252"),
        lambda t: t.to_csv(sep="\t", na_rep="NA").encode("utf-16"),
        lambda t: "Our samples\n\n" + t.to_csv(lineterminator="\r") + ",,,\nTotal,,106,\n",
        lambda t: t.to_csv(sep=" ", index_label=False, quoting=2),
        lambda t: t.reset_index().to_csv().replace("ë", "e\u0308"),
        lambda t: t.reset_index().iloc[:, ::-1].to_csv(index=False),
        lambda t: t.to_parquet(),
    ],
)
def test_every_way_of_saving_gives_the_same_sheet(save, write_file):
    pd.testing.assert_frame_equal(load_typed_sheet(write_file(save(SHEET))), SHEET, check_like=True)


def test_a_sheet_in_a_workbook_or_in_memory(tmp_path):
    SHEET.to_excel(tmp_path / "sheet.xlsx", startrow=2, startcol=1)
    for source in (tmp_path / "sheet.xlsx", SHEET, SHEET.reset_index()):
        pd.testing.assert_frame_equal(load_typed_sheet(source), SHEET)


def test_a_large_sheet_reads_as_a_small_one(write_file, monkeypatch):
    table = pd.concat(
        [SHEET.rename(lambda name, index=index: f"{name}-{index}") for index in range(400)]
    )
    monkeypatch.setattr("methylens.io.tables._LARGE_TEXT_LENGTH", 12_000)
    pd.testing.assert_frame_equal(load_typed_sheet(write_file("A title\n" + table.to_csv())), table)


@pytest.mark.parametrize(
    "names",
    [
        ("two", "one"),
        ("5723646052_R04C01", "5723646052_R02C02"),
        ("X5723646052_R04C01", "X5723646052_R02C02"),
    ],
)
def test_an_illumina_sheet_joins_by_name_or_by_chip(names, write_file):
    matrix = join_sample_metadata(create_matrix(*names), write_file(ILLUMINA))
    assert matrix.samples["Sample_Group"].to_dict() == dict(zip(names, "ba", strict=True))
    assert matrix.to_frame().loc["cg00000029", names[0]] == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sample,group\nA,x\nA,y\n", "duplicate sample names: 'A'"),
        ("sample,group\nC,x\nD,y\n", "no sample in common.*'A', 'B'.*'C', 'D'"),
        ("sample,group\n", "lists no samples"),
        ("sample,group\nA,x\nB,y\nC,y,z\n", "more fields than the header"),
        ('sample,group,age\nA,"x,1\nB,y,2\nC,y,3\n', "quotation mark"),
    ],
)
def test_a_bad_sheet_is_refused(text, cause, write_file):
    with pytest.raises(InputError, match=cause):
        join_sample_metadata(create_matrix("A", "B"), write_file(text))


def test_labels_merge_spellings_and_count_blanks(get_event_items):
    spellings = ["Tumor", "tumor ", "Tumor", "TUMOR.", "", "NA", "None"]
    labels = get_labels(pd.DataFrame({"Group": spellings}, list("abcdefg")), "group")
    assert list(labels.fillna("")) == ["Tumor"] * 4 + ["", "", "None"]
    assert get_event_items("without a label") == ["e", "f"]
    with pytest.raises(InputError, match="Did you mean 'Group'"):
        get_labels(pd.DataFrame({"Group": spellings}), "Grup")


@pytest.mark.parametrize(
    ("left", "right", "paired"),
    [
        ("X5723646052_R02C02", "5723646052_R02C02", True),
        ("TCGA.AB.1234", "TCGA-AB-1234", True),
        ("Sample 1", "sample_1", True),
        ("TCGA-AB-1234-01A-11D-A357-05", "TCGA-AB-1234-01A-11R-A466-07", True),
        ("TCGA-AB-1234-01", "TCGA.AB.1234.01B.11R", True),
        ("TCGA-AB-1234", "TCGA-AB-1234-01A", True),
        ("TCGA-AB-1234", "TCGA-AB-1234-11A", False),
        ("TCGA-AB-1234-01A", "TCGA-AB-1234-11A", False),
        ("CD4+", "CD4-", False),
        ("GSM12_tumour", "GSM12", True),
        ("GSM12", "GSM123", False),
        ("GSM12_tumour", "GSM12_normal", False),
    ],
)
def test_names_match_only_where_they_mean_one_sample(left, right, paired):
    assert match_names([left], [right], "a and b") == ({left: right} if paired else {})


def test_names_that_collide_are_refused():
    with pytest.raises(InputError, match="collide"):
        match_names(["A.1"], ["A-1", "A 1"], "a and b")


def test_pairing_follows_names_and_the_aliquot_rule(get_event_items):
    first = create_matrix("TCGA-AB-0001-11A", "TCGA-AB-0001-01B", "TCGA-AB-0002-01A")
    names = ["TCGA-AB-0001-01A-1R", "TCGA-AB-0001-01B-1R", "TCGA-AB-0001-11A-1R"]
    second = load_matrix(pd.DataFrame([[1, 2, 3]], ["TP53"], names), "expression")
    first, second = pair_samples(first, second)
    assert second.to_frame().loc["TP53"].to_dict() == {"TCGA-AB-0001-01B": 2, "TCGA-AB-0001-11A": 3}
    assert first.values.tolist() == [[pytest.approx(0.01), 0]]
    assert get_event_items("extra aliquots") == names[:1]
    assert list(get_patient_ids(first.samples)) == [0, 0]


@pytest.mark.parametrize(
    "text",
    [
        "TP53\nEGFR\n\nTP53\nMYC",
        "Gene\r\nTP53 \r\nEGFR\r\nMYC\r\n",
        "TP53, EGFR, MYC",
        '"","x"\n"1","TP53"\n"2","EGFR"\n"3","MYC"\n',
        "p\tsymbol\n0.1\tTP53\n0.2\tEGFR\n0.3\tMYC\n",
    ],
)
def test_lists(text, write_file):
    assert read_list(write_file(text)) == ["TP53", "EGFR", "MYC"]


def test_labels_that_are_equal_as_numbers_stay_apart(write_file):
    text = "sample,clone,age,dose\nA,3.1,61,0.5\nB,3.10,NA,0.25\nC,3.2,45,0.10\n"
    sheet = load_sample_sheet(write_file(text))
    assert list(get_labels(sheet, "clone")) == ["3.1", "3.10", "3.2"]
    assert infer_column_types(sheet).dtypes.tolist() == ["str", "float64", "float64"]


def test_a_categorical_column_stays_categorical():
    sheet = pd.DataFrame({"plate": pd.Categorical([2, 1]), "age": [61, 45]}, ["B", "A"])
    samples = join_sample_metadata(create_matrix("A", "B"), sheet).samples
    assert (samples["plate"].dtype, list(samples["plate"])) == ("category", ["1", "2"])


@pytest.mark.parametrize("names", [[102, 101], [2, 1]])
@pytest.mark.parametrize("columns", [{"group": ["x", "x"]}, {"group": ["x", "y"]}])
def test_integers_are_sample_names(names, columns, write_file):
    sheet = pd.DataFrame({**columns, "age": [61, 45]}, names)
    for source in (sheet, write_file(sheet.to_csv())):
        samples = join_sample_metadata(create_matrix(*sorted(names)), source).samples
        assert list(samples) == ["group", "age"]
        assert samples["age"].to_dict() == {str(names[0]): "61", str(names[1]): "45"}


def test_a_rounded_barcode_is_reported_wherever_it_matters(write_file, get_event_items):
    path = write_file(ILLUMINA.replace("5723646052", "5.72E+09"))
    with pytest.raises(InputError, match=r"'Sentrix_ID' was rounded.*5\.72E\+09"):
        join_sample_metadata(create_matrix("5723646052_R02C02"), path)
    samples = join_sample_metadata(create_matrix("one", "two"), path).samples
    assert get_event_items("was rounded") == []
    assert list(get_labels(samples, "Sample_Group")) == ["a", "b"]
    with pytest.raises(InputError, match="was rounded"):
        get_labels(samples, "Sentrix_ID")


def test_a_cbioportal_clinical_file(write_file):
    text = (
        "#Patient ID\tSample ID\tER\n#Patient\tSample\tStatus\n#STRING\tSTRING\tSTRING\n#1\t1\t1\n"
        "PATIENT_ID\tSAMPLE_ID\tER_STATUS\nP1\tP1-01\tPositive\nP1\tP1-06\t[Not Evaluated]\n"
    )
    samples = join_sample_metadata(create_matrix("P1-06", "P1-01"), write_file(text)).samples
    assert list(samples) == ["PATIENT_ID", "ER_STATUS"]
    assert get_labels(samples, "ER_STATUS").dropna().to_dict() == {"P1-01": "Positive"}


@pytest.mark.parametrize("key", ["cases.submitter_id", "case_submitter_id"])
def test_a_gdc_clinical_file(key, write_file):
    text = (
        f"project_id\t{key}\trace\ttreatment\nTCGA-X\tTCGA-AB-0001\tasian\tRadiation\n"
        "TCGA-X\tTCGA-AB-0001\tasian\tDrug\nTCGA-X\tTCGA-AB-0002\tnot reported\t'--\n"
    )
    matrix = create_matrix("TCGA-AB-0001-01A", "TCGA-AB-0002-01A")
    samples = join_sample_metadata(matrix, write_file(text)).samples.fillna("")
    assert samples.values.tolist() == [["TCGA-X", "asian", "Drug; Radiation"], ["TCGA-X", "", ""]]


@pytest.mark.parametrize("form", ["{}.AVG_Beta", "{} beta", "Beta_{}", "{}_VALUE"])
def test_a_name_in_both_files_matches(form):
    names = [form.format(name) for name in ("S1", "S2")]
    sheet = pd.DataFrame({"group": ["a", "b"]}, names)
    assert list(join_sample_metadata(create_matrix(*names), sheet).samples["group"]) == ["a", "b"]


def test_an_exact_column_beats_a_loose_match_of_the_first():
    sheet = pd.DataFrame({"title": ["b", "x"], "array": ["A", "B"], "group": ["1", "2"]})
    samples = join_sample_metadata(create_matrix("A", "B"), sheet).samples
    assert samples["group"].to_dict() == {"A": "1", "B": "2"}


def test_further_tables_add_columns_by_name(get_event_items):
    first = pd.DataFrame({"group": ["a", None, "b"]}, ["A", "B", "C"])
    second = pd.DataFrame({"Group": ["b", "x", "c"], "purity": [0.5, 0.7, 0.1]}, ["b", "A", "D"])
    expected = {
        "group": {"A": "a", "B": "b", "C": "b"},
        "purity": {"A": "0.7", "B": "0.5", "C": ""},
    }
    joined = join_sample_metadata(create_matrix(*"ABCD"), [first, second]).samples
    for samples in (joined, load_sample_sheet([first, second])):
        assert samples.fillna("").to_dict() == expected
    assert set(get_event_items("differs from the earlier")) == {"A"}


def test_columns_of_a_large_table_are_selected_block_by_block(write_file, monkeypatch):
    table = pd.DataFrame({"id": list(map(str, range(900))), "a": "x", "b": "two\nlines", "c": "y"})
    monkeypatch.setattr("methylens.io.tables._LARGE_TEXT_LENGTH", 100)
    monkeypatch.setattr("methylens.io.files._BLOCK_BYTES", 1000)
    path = write_file(table.to_csv(index=False) + "[Controls]\n1,2,3,4,5,6\n")
    actual = read_table(path, "table", select_columns=lambda name: name == "b")
    assert actual.to_dict("list") == table[["id", "b"]].to_dict("list")


def test_a_patient_column_never_replaces_matching_barcodes():
    patients = ["TCGA-AB-0001", "TCGA-AB-0002"]
    sheet = pd.DataFrame({"patient": patients, "sample": ["TCGA-AB-0001-01", "TCGA-AB-0002-11"]})
    matrix = create_matrix(*(f"{patient}-01A" for patient in patients))
    assert list(join_sample_metadata(matrix, sheet).sample_names) == ["TCGA-AB-0001-01A"]


@pytest.mark.parametrize(
    "text", [",group,Patient\n1,a,7\n2,a,2\n3,b,1\n", "id,group\n7.0,a\n2.0,a\n1.0,b\n"]
)
def test_integer_names_match_their_own_rows(text, write_file):
    matrix = join_sample_metadata(create_matrix("1", "2", "7"), write_file(text))
    assert matrix.samples["group"].to_dict() == {"1": "b", "2": "a", "7": "a"}


def test_names_with_a_label_in_parentheses_match_the_same_names():
    names = ["S1 (beta)", "S2 (beta)"]
    sheet = pd.DataFrame({"sample": names, "group": ["a", "b"]})
    assert list(join_sample_metadata(create_matrix(*names), sheet).samples["group"]) == ["a", "b"]
