import numpy as np
import pandas as pd
import pytest
from signature_runs import QUICK_SEARCH, run_signature

from methylens import InputError


def test_the_signature_has_coordinates(study, result):
    expected = study.annotation.set_index("IlmnID").loc[result.signature["probe"]]
    assert list(result.signature["position"]) == list(expected["MAPINFO"])
    assert list(result.signature["chrom"]) == [f"chr{name}" for name in expected["CHR"]]


def test_substitutes_are_the_most_correlated_unselected_probes(study):
    betas = study.methylation.dropna()
    table = run_signature(study, betas, max_probes=5, **QUICK_SEARCH).signature
    squares = betas.T.corr().drop(columns=table["probe"]) ** 2
    for row in table.itertuples():
        expected = squares.loc[row.probe].nlargest(3).loc[lambda values: values >= 0.25]
        assert row.substitutes.split(";") == list(expected.index)
        assert np.array(row.substitute_r2.split(";"), float) == pytest.approx(expected, abs=0.006)


def test_a_probe_list_limits_the_candidates_but_not_the_novelty_check(study, tmp_path, run_command):
    allowed, files = list(study.methylation.index[::4]), study.save(tmp_path / "inputs")
    (tmp_path / "probes.txt").write_text("\n".join([f"{allowed[0]}_TC11", *allowed[1:], "cg1"]))
    status, output = run_command(
        *("signature", files["methylation"], "--samples", files["samples"], "--label", "subtype"),
        *("--probes", tmp_path / "probes.txt", "--ranker", "anova", "--classifier", "svm"),
        *("--out", tmp_path / "out", "--no-report"),
    )
    assert status == 0 and "the probe list" in output
    assert set(pd.read_csv(tmp_path / "out/ranking.tsv", sep="\t")["probe"]) == set(allowed)
    with np.load(tmp_path / "out/model/arrays.npz") as arrays:
        assert arrays["novelty.centroids"].shape[1] == len(study.methylation)
    with pytest.raises(InputError, match="`probes` lists 'TP53'"):
        run_signature(study, probes=["TP53"])
