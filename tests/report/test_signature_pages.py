import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from signature_runs import run_signature

import methylens


@pytest.mark.slow
@settings(max_examples=2)
@example(seed=0, probe_count=1, class_count=2, markers=0)
@given(
    seed=st.integers(0, 99),
    probe_count=st.integers(2, 40),
    class_count=st.integers(2, 4),
    markers=st.sampled_from([0, 5]),
)
def test_reports_render_with_few_probes_or_no_signal(
    seed, probe_count, class_count, markers, tmp_path_factory
):
    study = methylens.simulate(
        "signature",
        probes=40,
        samples=4 * class_count,
        classes=class_count,
        markers=markers,
        seed=seed,
    )
    betas, directory = study.methylation.iloc[:probe_count].copy(), tmp_path_factory.mktemp("out")
    result = run_signature(study, betas)
    assert "Unseen classes" in result.save(directory / "signature").read_text()
    one_class = study.samples[study.samples["subtype"] == "subtype 1"]
    betas.loc[betas.index[1:], one_class.index[0]] = np.nan
    calls = result.model.predict(betas, samples=one_class, label="subtype", max_novelty=1000)
    assert "Against the known labels" in calls.save(directory / "predict").read_text()
