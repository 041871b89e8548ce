"""The seeded commands whose tables are frozen, and how a table is read and aligned.

Paths are relative to this directory. All inputs are simulated.
"""

import contextlib
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from methylens.cli.main import run_cli

ROOT = Path(__file__).parent

PAIRED = (
    "inputs/probes/methylation.tsv.gz inputs/probes/expression.tsv "
    "--annotation inputs/probes/manifest.csv"
)
SUBTYPES = "inputs/signature/methylation.tsv.gz --samples inputs/signature/samples.csv"
NEW_SAMPLES = "inputs/signature/new_methylation.tsv.gz"
TWO_GROUPS = (
    "--samples inputs/regulation/samples.csv --group tissue --contrast tumour normal "
    "--annotation inputs/regulation/manifest.csv"
)
TRACKS = (
    "--gene-models inputs/regulation/genes.refFlat --genome inputs/regulation/genome.fa.gz "
    "--conservation cons=inputs/regulation/conservation.bw --histone H3K4me3="
    "inputs/regulation/H3K4me3_tumour.narrowPeak,inputs/regulation/H3K4me3_normal.narrowPeak"
)
REGULATION = f"inputs/regulation/methylation.tsv.gz inputs/regulation/expression.tsv {TWO_GROUPS}"

COMMANDS = {
    "probes": f"probes {PAIRED} --method linear,sfs-1nn --sets inputs/probes/gene_sets.gmt",
    "collapse": "collapse inputs/probes/methylation.tsv.gz --region TSS1500 "
    "--annotation inputs/probes/manifest.csv",
    "signature": f"signature {SUBTYPES} --label subtype --max-probes 20 --test {NEW_SAMPLES} "
    "--test-samples inputs/signature/new_samples.csv --annotation inputs/signature/manifest.csv",
    "signature-mcfs": f"signature {SUBTYPES} --label subtype --max-probes 20 --ranker mcfs "
    "--classifier ripper --folds 3 --shuffles 0",
    "predict": f"predict stored/signature/blend {NEW_SAMPLES}",
    "differential": f"differential {SUBTYPES} --group subtype --contrast 'subtype 1' 'subtype 2' "
    "--annotation inputs/signature/manifest.csv",
    "enrich": "enrich inputs/enrich/probes.txt --sets inputs/enrich/gene_sets.gmt "
    "--annotation inputs/enrich/manifest.csv",
    "regulation": f"regulation {REGULATION} {TRACKS}",
    "function": "function inputs/function/methylation.tsv.gz --sets inputs/function/go.gaf "
    "--ontology inputs/function/ontology.obo --annotation inputs/function/manifest.csv "
    "--gene-models inputs/function/genes.refFlat --samples inputs/function/samples.csv "
    "--expression inputs/function/expression.tsv",
    "compendium": f"compendium inputs/signature/methylation.tsv.gz {NEW_SAMPLES}",
    "convert": f"convert {SUBTYPES} --drop-sex --annotation inputs/signature/manifest.csv",
}


def run_command(command_line, output_directory):
    """Run a command from this directory, with its tables written to `output_directory`."""
    arguments = shlex.split(command_line)
    match arguments[0]:
        case "compendium":
            output = ["--out", f"{output_directory}.zarr", "--report", str(output_directory)]
        case "convert":
            output_directory.mkdir()
            output = ["--out", str(output_directory / "betas.tsv")]
        case _:
            output = ["--out", str(output_directory), "--threads", "1"]
    with contextlib.chdir(ROOT):
        assert run_cli([*arguments, *output]) == 0


def read_table(path):
    """Read every field as text."""
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)


def find_key_columns(table):
    """Return the shortest prefix of the non-numeric columns that is a unique key; else none."""
    key_columns = []
    for name, column in table.items():
        if pd.to_numeric(column[column != ""], errors="coerce").isna().any():
            key_columns.append(name)
            if not table.duplicated(key_columns).any():
                return key_columns
    return []


def align_rows(actual, frozen):
    """Return the rows of `actual` in the order of `frozen`: rounding can reorder near-ties."""
    assert len(actual) == len(frozen), f"{len(actual)} rows, expected {len(frozen)}"
    if not (key_columns := find_key_columns(frozen)):
        return actual
    aligned = frozen[key_columns].merge(actual, on=key_columns)
    assert len(aligned) == len(frozen), f"the values of {key_columns} differ"
    return aligned


def assert_table_matches(actual_path, frozen_path, *, rtol=1e-3, atol=1e-5):
    """Compare the frozen columns only: numbers within the tolerance, and text exactly."""
    frozen = read_table(frozen_path)
    actual = read_table(actual_path)
    missing_columns = frozen.columns.difference(actual.columns)
    assert missing_columns.empty, f"{actual_path.name} lacks {list(missing_columns)}"
    actual = align_rows(actual, frozen)
    differences = []
    for name in frozen:
        numbers = [pd.to_numeric(table[name], errors="coerce") for table in (actual, frozen)]
        is_different = (actual[name] != frozen[name]) & ~np.isclose(*numbers, rtol=rtol, atol=atol)
        if is_different.any():
            row = is_different.idxmax()
            differences.append(
                f"{name}: {is_different.sum()} of {len(frozen)} rows, such as "
                f"{actual[name][row]!r}, expected {frozen[name][row]!r}"
            )
    assert not differences, f"{actual_path.name} differs in " + "; ".join(differences)
