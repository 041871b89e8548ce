import subprocess
import sys
from os import pathsep
from pathlib import Path

import pandas as pd
import pytest

import methylens

SNAKEFILE = Path(__file__).parents[2] / "examples/Snakefile"


@pytest.mark.slow
def test_the_workflow_goes_from_idat_files_to_the_planted_gene_sets(tmp_path, monkeypatch):
    methylens.simulate("idat").save(tmp_path / "inputs")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    command = ["snakemake", "--cores", "1", "--snakefile", SNAKEFILE, "--config", "inputs=inputs"]
    # The second run replaces the first one's output, beside Snakemake's own files.
    for options in ([], ["--forcerun", "regions"]):
        process = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
        logs = [path.read_text() for path in tmp_path.glob("results/*/run.log")]
        assert process.returncode == 0, (process.stderr, logs)
    results = tmp_path / "results"
    assert (results / "idat/.snakemake_timestamp").exists()
    log = (results / "regions/run.log").read_text()
    assert "have quality flags" in log and "Report: results/regions/report.html" in log
    top_term = pd.read_csv(results / "enrich/terms.tsv", sep="\t").iloc[0]
    assert "planted theme" in top_term["term"] and top_term["q"] < 0.05
