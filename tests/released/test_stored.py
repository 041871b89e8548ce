"""Files that version 0.1.0 saved still open and give the same values. `stored/` never changes."""

import json

import pytest
from released.cases import (
    COMMANDS,
    NEW_SAMPLES,
    ROOT,
    TRACKS,
    TWO_GROUPS,
    assert_table_matches,
    run_command,
)

import methylens

STORED = ROOT / "stored"


def list_models(analysis):
    return sorted(path.name for path in (STORED / analysis).iterdir())


@pytest.fixture
def check_command(tmp_path):
    def check_table(command_line, filename, expected_name):
        run_command(command_line, tmp_path / "results")
        expected_path = STORED / "expected" / f"{expected_name}.tsv"
        assert_table_matches(tmp_path / "results" / filename, expected_path, rtol=1e-4)

    return check_table


@pytest.mark.parametrize("classifier", list_models("signature"))
def test_signature_model(classifier, check_command):
    command_line = f"predict stored/signature/{classifier} {NEW_SAMPLES}"
    check_command(command_line, "predictions.tsv", f"signature-{classifier}")


@pytest.mark.parametrize("classifier", list_models("regulation"))
def test_regulation_model(classifier, check_command):
    """Between them, the models use every selector, feature family and level."""
    tracks = "" if classifier == "knn" else TRACKS
    inputs = f"inputs/regulation/methylation.tsv.gz {TWO_GROUPS} {tracks}"
    command_line = f"predict stored/regulation/{classifier} {inputs}"
    check_command(command_line, "predictions.tsv", f"regulation-{classifier}")


def test_probes_selection_in_collapse(check_command):
    command_line = "collapse inputs/probes/methylation.tsv.gz --selection stored/selection"
    check_command(command_line, "gene_methylation.tsv", "selection")


def test_compendium_values_and_metadata(check_command):
    check_command("convert stored/compendium.zarr", "betas.tsv", "compendium")
    store = methylens.read(STORED / "compendium.zarr")
    assert store.obs["study"].value_counts().tolist() == [45, 15]


def test_differential_run_json_keeps_its_keys_and_parameters(tmp_path):
    expected = json.loads((STORED / "run.json").read_text())
    run_command(COMMANDS["differential"], tmp_path / "results")
    actual = json.loads((tmp_path / "results" / "run.json").read_text())
    assert expected.keys() <= actual.keys()
    assert expected["parameters"].items() <= actual["parameters"].items()
    assert actual["inputs"] == expected["inputs"]
