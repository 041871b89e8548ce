import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import methylens

DIFFERENTIAL = (
    *("differential", "in/methylation.tsv.gz", "--samples", "in/samples.csv"),
    *("--group", "subtype", "--contrast", "subtype 1", "subtype 2", "--no-report"),
)


@pytest.fixture
def project(tmp_path, monkeypatch, run_command):
    methylens.simulate("signature", probes=400, samples=30).save(tmp_path / "project/in")
    monkeypatch.chdir(tmp_path / "project")
    assert run_command(*DIFFERENTIAL, "--out", "first")[0] == 0
    return tmp_path / "project"


@pytest.mark.parametrize("location", ["project", "elsewhere", "moved"])
def test_a_rerun_writes_the_same_tables(project, run_command, monkeypatch, location):
    directory = project.parent / location
    if location == "moved":
        project = Path(shutil.move(project, directory))
    directory.mkdir(exist_ok=True)
    monkeypatch.chdir(directory)
    status, output = run_command("rerun", project / "first/run.json", "--no-report", "--out", "new")
    assert status == 0 and "warning" not in output
    assert Path("new/probes.tsv").read_bytes() == (project / "first/probes.tsv").read_bytes()


def test_a_changed_or_missing_input_is_refused(project, run_command):
    with Path("in/samples.csv").open("a") as sheet:
        sheet.write("\n")
    status, output = run_command("rerun", "first", "--out", "new")
    assert status == 2 and "in/samples.csv has changed" in output
    Path("in/samples.csv").unlink()
    status, output = run_command("rerun", "first", "--out", "new")
    assert status == 2 and "in/samples.csv does not exist" in output
    assert not Path("new").exists()


def test_a_run_on_data_in_memory_is_refused(project):
    sheet = pd.read_csv("in/samples.csv")
    result = methylens.differential(
        "in/methylation.tsv.gz", samples=sheet, group="subtype", contrast=("subtype 1", "subtype 2")
    )
    with pytest.raises(methylens.InputError, match="took samples from memory"):
        methylens.rerun_analysis(result.save("memory", report=False))


@pytest.mark.parametrize(
    ("content", "expected"),
    [("{", "not the complete"), ("[]", "not the complete"), ('{"format": 99}', "Upgrade")],
)
def test_a_file_that_is_no_record_is_refused(tmp_path, content, expected):
    (tmp_path / "run.json").write_text(content)
    with pytest.raises(methylens.InputError, match=expected):
        methylens.rerun_analysis(tmp_path)


def test_the_released_run_json_is_repeated(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent / "released")
    recorded = json.loads(Path("stored/run.json").read_text())
    result = methylens.rerun_analysis("stored/run.json")
    assert list(result.run.inputs) == recorded["inputs"]
    assert result.parameters["contrast"] == recorded["parameters"]["contrast"]
