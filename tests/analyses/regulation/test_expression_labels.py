"""Labels from log expression, counts, and other programs' tables."""

import sys

import numpy as np
import pandas as pd
import pytest
from oracles import run_r

from methylens import InputError
from methylens.analyses.regulation.config import LabelConfig, StudyConfig
from methylens.analyses.regulation.expression import compute_expression_changes
from methylens.analyses.regulation.labels import combine_changes, label_rows
from methylens.annotation.gene_models import load_gene_models
from methylens.annotation.genes import GeneNames
from methylens.runtime.parallel import Workers

GENES = pd.DataFrame({"gene": ["A1", "B2", "C3", "D4", "SEPTIN9"]})
TABLES = {
    "DESeq2": '"","baseMean","log2FoldChange","lfcSE","stat","pvalue","padj"\n'
    '"A1",9,2.5,1,1,1e-9,1e-8\n"B2",9,3,1,1,0.01,NA\n"C3",9,0.5,1,1,0,0\n"SEPT9",9,-2,1,1,0,0\n',
    "edgeR": "logFC\tlogCPM\tF\tPValue\tFDR\n"
    "A1\t2.5\t1\t1\t0\t0\nB2\t3\t1\t1\t0.01\t0.2\n9-Sep\t-2\t1\t1\t0\t0.01\n",
    "edgeR, unadjusted": "genes,logFC,PValue\nA1,2.5,0\nB2,3,0.04\nD4,1,0.9\nSEPT9,-2,0.001\n",
    "limma, from a spreadsheet": "Tumour v normal\n\nID;Symbol;logFC;t;P.Value;adj.P.Val\n"
    "ENSG1;A1;2,5;1;0;0,001\nENSG2;;4,0;1;0;0\nENSG3;SEPTIN9;-2,0;1;0;0,04\n",
}


def compute_changes(source, samples=None, count_test="deseq2", **design):
    options = {"methylation": None, "group": "tissue", "contrast": ("tumour", "normal"), **design}
    labels = LabelConfig(expression=source, count_test=count_test)
    return compute_expression_changes(
        labels, StudyConfig.from_keywords(options), samples, pd.Series(), Workers(1)
    )


def get_labels(changes, rows=GENES, models=None):
    actual = label_rows(rows, changes, models, GeneNames(), max_q=0.05, min_log_fc=1)
    return dict(zip(rows.iloc[:, -1][actual.index], actual["label"], strict=True))


def simulate_counts(study):
    rng = np.random.default_rng(0)
    means = np.exp2(study.expression[:60]) * np.resize([2, 1, 3, 1], 12)
    return pd.DataFrame(rng.poisson(means), means.index, means.columns)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("program", TABLES)
def test_tables_of_other_programs(program, encoding, tmp_path):
    (tmp_path / "results").write_text(TABLES[program], encoding=encoding)
    assert get_labels(compute_changes(tmp_path / "results")) == {"A1": "up", "SEPTIN9": "down"}


def test_a_workbook_of_results(tmp_path):
    table = pd.DataFrame({"Gene": ["B2", "C3"], "Log2 Fold Change": [-3, 3], "FDR": [0.01, 0.5]})
    table.to_excel(tmp_path / "results.xlsx", index=False)
    assert get_labels(compute_changes(tmp_path / "results.xlsx")) == {"B2": "down"}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"gene": ["A1"], "logFC": [2]}, "no adjusted p-values"),
        ({"gene": ["A1"], "logFC": [2], "FDR": [12]}, "not a p-value"),
        ({"gene": ["A1"], "logFC": ["high"], "FDR": [0]}, "not a number"),
        ({"gene": ["ENSG00000141510"], "logFC": [2], "FDR": [0]}, "`gene_info`"),
        ({"gene": [], "logFC": [], "FDR": []}, "lists no genes"),
    ],
)
def test_a_bad_table_is_refused(columns, cause):
    with pytest.raises(InputError, match=cause):
        get_labels(compute_changes(pd.DataFrame(columns)))


def test_transcripts_keep_their_own_label_or_combine_into_their_gene():
    shape = ("chr1", "+", 0, 9, 9, 9, 1, "0,", "9,")
    models = load_gene_models(pd.DataFrame([("G", f"NM_{index}", *shape) for index in (1, 2)]))
    table = pd.DataFrame({"id": ["NM_1.4", "NM_2.1"], "logFC": [5, -2], "FDR": [0.01, 0.01]})
    rows = models.transcripts[["gene", "transcript"]]
    assert get_labels(compute_changes(table), rows, models) == {"NM_1": "up", "NM_2": "down"}
    assert get_labels(compute_changes(table), rows[1:], models) == {"NM_2": "up"}


def test_fold_changes_combine_by_geometric_mean_with_one_added_at_a_zero():
    table = pd.DataFrame(
        {
            "log_fc": [1.0, 3, 9, 1, 9],
            "q": [0.02, 0.5, 0.01, 0.01, 0.01],
            "count_a": [2, 8, 7, 3, 7],
            "count_b": [1, 1, 0, 1, 0],
        }
    )
    combined = combine_changes(table, pd.Series(["two", "two", "zero", "zero", "alone"]))
    assert combined["log_fc"].to_dict() == {"two": 2, "zero": (3 + 1) / 2, "alone": 9}
    assert combined["q"].to_dict() == {"two": 0.04, "zero": 0.01, "alone": 0.01}


def test_log_expression_gives_the_labels_of_limmas_own_table(study, files, tmp_path):
    run_r(
        f"e <- read.delim('{files['expression']}', row.names=1);"
        f"s <- read.csv('{files['samples']}');"
        "write.csv(topTable(eBayes(lmFit(e, model.matrix(~ tissue, s))), 2, Inf), 'limma.csv')",
        package="limma",
        cwd=tmp_path,
    )
    rows = study.gene_models[["gene"]]
    actual = get_labels(compute_changes(files["expression"], files["samples"]), rows)
    assert actual == get_labels(compute_changes(tmp_path / "limma.csv"), rows)
    assert len(actual) > 100


@pytest.mark.parametrize("design", [{}, {"pair": "patient", "covariate": ["site", "age"]}])
def test_counts_give_the_planted_labels(study, design):
    pytest.importorskip("pydeseq2")
    patient = np.arange(12) // 2
    sheet = study.samples.assign(patient=patient, site=np.where(patient < 3, "x", "y"))
    sheet["age"] = np.arange(12) % 5
    counts = simulate_counts(study)
    changes = compute_changes(counts, sheet, **design)
    actual, truth = get_labels(changes, study.gene_models[["gene"]]), study.truth.set_index("gene")
    planted = truth["label"][truth.index.isin(counts.index)].to_dict()
    assert changes.test == "DESeq2"
    assert len(actual.items() & planted.items()) > 0.85 * max(len(planted), len(actual))


def test_the_counts_of_one_patient_and_group_are_summed(study):
    pytest.importorskip("pydeseq2")
    counts = simulate_counts(study)
    first = pd.DataFrame(
        np.random.default_rng(0).binomial(counts, 0.5), counts.index, counts.columns
    )
    libraries = first.join((counts - first).add_suffix("_b"))
    sheet = study.samples.assign(donor=counts.columns)
    repeated = pd.concat([sheet, sheet]).set_axis(libraries.columns)
    actual = compute_changes(libraries, repeated, patient="donor").table
    pd.testing.assert_frame_equal(actual, compute_changes(counts, sheet).table, atol=1e-3)


@pytest.mark.slow
def test_real_estimated_counts_equal_pydeseq2_by_formula(real_data):
    dds, ds = (pytest.importorskip(f"pydeseq2.{name}") for name in ("dds", "ds"))
    directory = real_data / "cohorts/tcga_brca_rnaseq_counts"
    counts = pd.read_csv(directory / "counts.tsv.gz", sep="\t", index_col=0)
    counts = counts[counts.min(axis=1) > 0][::200].sort_index().sort_index(axis=1)
    sheet = pd.read_csv(directory / "samples.tsv", sep="\t", index_col=0).loc[counts.columns]
    sheet = sheet.drop_duplicates("patient")
    counts = counts[sheet.index]
    integers = counts.round().astype(int).T
    fitted = dds.DeseqDataSet(
        counts=integers, metadata=sheet, design="~tissue", n_cpus=1, quiet=True
    )
    fitted.deseq2()
    tests = ds.DeseqStats(fitted, ["tissue", "tumour", "normal"], n_cpus=1, quiet=True)
    tests.summary()
    actual = compute_changes(counts, directory / "samples.tsv").table
    np.testing.assert_allclose(actual["log_fc"], tests.results_df["log2FoldChange"], atol=1e-3)
    np.testing.assert_allclose(actual["q"], tests.results_df["padj"], atol=1e-3)


def test_counts_without_the_extra_name_both_fixes(study, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydeseq2.dds", None)
    with pytest.raises(InputError, match=r"`count_test` is limma.*'counts' extra"):
        compute_changes(simulate_counts(study), study.samples)
    assert (
        compute_changes(simulate_counts(study), study.samples, count_test="limma").test
        == "moderated t"
    )
