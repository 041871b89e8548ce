import numpy as np
import pandas as pd
import pytest

import methylens
from methylens.simulation.api import ANALYSES


@pytest.mark.parametrize("analysis", ANALYSES)
def test_a_seed_fixes_the_study(analysis):
    first, again, other = (methylens.simulate(analysis, seed=seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first.methylation, again.methylation)
    pd.testing.assert_frame_equal(first.truth, again.truth)
    assert not first.methylation.equals(other.methylation)


def test_the_array_looks_like_a_real_one():
    study = methylens.simulate(missing=0.02)
    betas = study.methylation
    low, middle, high = np.histogram(betas.stack().dropna(), [0, 0.25, 0.75, 1])[0]
    assert middle < min(low, high)
    assert betas.isna().mean(axis=None) == pytest.approx(0.02, abs=0.003)
    counts = study.annotation["UCSC_RefGene_Name"].value_counts()
    assert counts.max() > 4 * counts.median()
    with_next = betas.corrwith(betas.shift(-1), axis=1).to_numpy()[:-1]
    apart = study.annotation["MAPINFO"].diff().abs().to_numpy()[1:]
    assert with_next[apart < 200].mean() > 0.4 > 0.05 > abs(with_next[apart > 2000].mean())


def test_planted_probes_move_expression_in_their_stated_direction():
    study = methylens.simulate()
    for gene, probe, sign in study.truth.itertuples(index=False):
        correlation = study.methylation.loc[probe].corr(study.expression.loc[gene])
        alone = (study.truth["gene"] == gene).sum() == 1
        assert not alone or correlation * (1 if sign == "positive" else -1) > 0.5
