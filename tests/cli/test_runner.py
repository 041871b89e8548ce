import json
from pathlib import Path

import pytest

import methylens

DESIGN = ("--samples", "in/samples.csv", "--group", "subtype")
DIFFERENTIAL = ("differential", "in/methylation.tsv.gz", "--no-report", "--out", "out")
CONTRAST = ("--contrast", "subtype 1", "subtype 2")


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    methylens.simulate("signature", probes=400, samples=30).save(tmp_path / "in")
    monkeypatch.chdir(tmp_path)


def test_quiet_prints_nothing_and_no_report_writes_only_tables(run_command):
    assert run_command(*DIFFERENTIAL, *DESIGN, *CONTRAST, "--quiet") == (0, "")
    names = {path.name for path in Path("out").iterdir()}
    assert {"probes.tsv", "run.json"} <= names and not names & {"report.html", "figures"}


def test_the_summary_omits_routine_events(run_command):
    output = run_command(*DIFFERENTIAL, *DESIGN, *CONTRAST)[1]
    events = json.loads(Path("out/run.json").read_text())["notes"]
    routine = [event["message"] for event in events if event["action"] in ("read", "matched")]
    assert routine and not any(message in output for message in routine)


def test_a_config_file_gives_options_that_the_command_line_overrides(run_command):
    Path("options.toml").write_text(
        'samples = "in/samples.csv"\ngroup = "subtype"\ncontrast = ["subtype 1", "subtype 2"]\n'
        "max_missing = 0.5\ndrop-sex = false\nseed = 4\n"
    )
    status, output = run_command(*DIFFERENTIAL, "--config", "options.toml", "--seed", 5)
    assert status == 0, output
    parameters = json.loads(Path("out/run.json").read_text())["parameters"]
    assert (parameters["max_missing"], parameters["seed"]) == (0.5, 5)
    assert parameters["samples"] == "in/samples.csv"


@pytest.mark.parametrize(
    ("content", "expected"),
    [("colour = 1", "colour"), ("seed = ", "TOML"), ('seed = "x"', "seed"), (None, "toml")],
)
def test_a_bad_config_file_is_refused(run_command, content, expected):
    if content is not None:
        Path("options.toml").write_text(content)
    status, output = run_command(*DIFFERENTIAL, *DESIGN, *CONTRAST, "--config=options.toml")
    assert status == 2 and expected in output


def test_an_error_names_the_flag_on_the_command_line_and_the_keyword_in_python(run_command):
    status, output = run_command(*DIFFERENTIAL, *DESIGN, *CONTRAST, "--max-missing", 2)
    assert status == 2 and "--max-missing must be from 0 to 1, got 2" in output
    with pytest.raises(methylens.ParameterError, match="`max_missing` must be") as raised:
        methylens.differential("absent.tsv", group="g", contrast=("a", "b"), max_missing=2)
    assert raised.value.parameter == "max_missing"


def test_an_unknown_option_ends_with_status_2(run_command):
    status, output = run_command(*DIFFERENTIAL, *DESIGN, *CONTRAST, "--colour", "red")
    assert status == 2 and "--colour" in output
