"""Public files, each against a plain reading with pandas or refused for its reason."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import methylens
from methylens.data.pairing import pair_samples
from methylens.io.loading import load_expression, load_matrix, load_methylation
from methylens.io.sample_sheets import join_sample_metadata, load_sample_sheet


def read_with_pandas(path, **options):
    return pd.read_csv(path, sep="\t", index_col=0, **options)


def read_signals_reference(path, unmethylated, methylated):
    table = read_with_pandas(path)
    u, m, p = (
        table.filter(like=extension).rename(columns=lambda name, e=extension: name.removesuffix(e))
        for extension in (unmethylated, methylated, " Detection Pval")
    )
    return (m / (m + u + 100)).where((m + u > 0) & ~(p.reindex_like(m) > 0.05))


def read_calls_reference(path, position, methylated, unmethylated):
    calls = pd.read_csv(path, sep="\t", header=None)
    betas = calls[methylated] / (calls[methylated] + calls[unmethylated])
    names = calls[0] + ":" + calls[position].astype(str)
    return betas.set_axis(names).to_frame(path.name.split(".")[0])


def read_star_reference(path):
    genes = read_with_pandas(path, comment="#").iloc[4:]
    names = genes["gene_name"].where(~genes.index.str.endswith("PAR_Y"), genes.index)
    return genes["unstranded"].set_axis(names).to_frame("gdc_tool_test")


def read_weather_reference(path):
    rows = [line.split(",")[1:3] for line in path.read_text().partition("@data")[2].split()]
    return pd.DataFrame(rows, [f"row{n:02}" for n in range(1, 15)], ["temperature", "humidity"]).T


READ = {
    "weather": read_weather_reference,
    "bedmethyl": lambda path: read_calls_reference(path, 2, 11, 12),
    "bismark": lambda path: read_calls_reference(path, 1, 4, 5),
    "legacy_11col": lambda path: read_with_pandas(path)["Beta_value"].to_frame(path.stem),
    "star_gene_counts": read_star_reference,
    "signal_intensities": lambda p: read_signals_reference(
        p, " Unmethylated signal", " Methylated signal"
    ),
    "SignalA": lambda path: read_signals_reference(path, ".Signal_A", ".Signal_B"),
    "series_matrix": lambda path: read_with_pandas(
        io.StringIO(re.sub(r"(?m)^!.*", "", path.read_text("utf-8")))
    ),
    "beta_table": lambda path: read_with_pandas(path, usecols=range(7)),
    "matrix_processed": read_with_pandas,
}
REFUSED = {
    "breast-cancer": "no numeric attribute",
    r"\.gaf": "Give it as `sets`",
    "legacy_annotation": "no column of measurements",
    "gdc_manifest": "gdc-client",
    "gdc_sample_sheet|metadata": "lists a GDC download",
    "soft": "SOFT format",
    "family": "names tables that are not beside it",
    "idat": "methylens idat",
    "SampleSheet": "Give it as `samples`",
    "hm450_manifest|probeMap": "Give it as `annotation`",
}


def test_every_sample_of_a_format_is_right_or_refused(real_data, assert_matrix_equal):
    for path in sorted(real_data.glob("formats/*/*")):
        (pattern,) = (key for key in (*READ, *REFUSED) if re.search(key, path.name))
        if pattern in REFUSED:
            with pytest.raises(methylens.InputError, match=REFUSED[pattern]):
                methylens.read(path)
        else:
            assert_matrix_equal(load_matrix(methylens.read(path), "data"), READ[pattern](path))


@pytest.mark.parametrize(
    ("name", "count", "cell", "value"),
    [
        ("illumina/SampleSheet_minfiData.csv", 6, ("GroupB_1", "age"), "75"),
        ("illumina/SampleSheet_champ_lung.csv", 8, ("T4", "Sentrix_Position"), "R01C02"),
        ("geo/GSE17769_family.xml", 10, ("GSM443812", "cell line"), "HCC1143"),
        ("geo/GSE41169_series_matrix.txt", 5, ("GSM1009662", "cancer type (icd-10)"), "C50"),
        ("gdc/gdc_sample_sheet_8col.tsv", 5, ("TCGA-38-7271-01A", "Sample Type"), "Primary Tumor"),
        ("gdc/gdc_sample_sheet_11col_head.tsv", 20, ("TCGA-AZ-4313-01Z", "Tissue Type"), "Tumor"),
        (
            "gdc/metadata.cart_head.json",
            9,
            ("TCGA-LN-A7HY-01A-12D-A357-05", "Case ID"),
            "TCGA-LN-A7HY",
        ),
    ],
)
def test_a_public_sample_sheet(name, count, cell, value, real_data):
    sheet = load_sample_sheet(real_data / "formats" / name)
    assert (len(sheet), sheet.loc[cell]) == (count, value)


def test_cohorts_load_and_pair(real_data):
    for directory in sorted(real_data.glob("cohorts/*_paired")):
        methylation = join_sample_metadata(
            load_methylation(directory / "beta.tsv.gz"), next(directory.glob("samples.tsv*"))
        )
        expression = load_expression(next(directory.glob("expression*")))
        shared = set(methylation.sample_names) & set(expression.sample_names)
        methylation, expression = pair_samples(methylation, expression)
        assert list(methylation.sample_names) == list(expression.sample_names) == sorted(shared)
        expected = read_with_pandas(directory / "beta.tsv.gz").loc[
            methylation.feature_names, sorted(shared)
        ]
        np.testing.assert_array_equal(methylation.values, expected.to_numpy(np.float32))


def test_a_pooled_cohort_keeps_every_sample(real_data):
    directory = real_data / "cohorts/methped_brain_tumours"
    for source in (directory / "beta.tsv.gz", read_with_pandas(directory / "beta.tsv.gz")):
        matrix = join_sample_metadata(load_methylation(source), directory / "samples.tsv")
        assert matrix.shape == (899, 563)


def test_whole_arrays_are_recognised(real_data):
    whole = load_methylation(real_data / "cohorts/whole_450k_average_profiles/beta.tsv.gz")
    assert (whole.platform, whole.shape) == ("450K", (485_512, 2))


def test_samples_that_are_all_named_avg_beta_match_their_sheet(real_data):
    directory = real_data / "cohorts/methped_brain_tumours"
    table = read_with_pandas(directory / "beta.tsv.gz").filter(like=".AVG_Beta")
    matrix = join_sample_metadata(load_methylation(table), directory / "samples.tsv")
    assert matrix.shape == table.shape
    assert matrix.samples["class"].str.startswith("MB").all()
