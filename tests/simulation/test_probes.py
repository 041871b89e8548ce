import numpy as np
import pytest

import methylens


def test_silencing_has_its_stated_size():
    study = methylens.simulate("probes", genes=40, samples=300, sensitive=0, silenced=20, missing=0)
    betas = study.methylation.loc[study.truth["probe"]].to_numpy()
    expression = study.expression.loc[study.truth["gene"]].to_numpy()
    expression = expression - np.median(expression, axis=1, keepdims=True)
    is_silenced = betas > 0.28
    assert study.truth["gene"].nunique() == 20 and set(is_silenced.sum(axis=1)) == {9}
    assert np.median(betas[is_silenced]) == pytest.approx(0.6, abs=0.02)
    assert np.median(betas[~is_silenced]) == pytest.approx(0.06, abs=0.005)
    assert expression[is_silenced].mean() == pytest.approx(-3, abs=0.15)


def test_enhancers_are_intergenic():
    study = methylens.simulate("probes", genes=50, sensitive=0, enhancers=10)
    genes = study.annotation.set_index("IlmnID")["UCSC_RefGene_Name"]
    assert genes.isna().sum() == 50 and genes[study.truth["probe"]].isna().all()
    for pair in study.truth.itertuples():
        assert study.methylation.loc[pair.probe].corr(study.expression.loc[pair.gene]) < -0.6


@pytest.mark.parametrize(
    ("option", "column"), [({"subtypes": 2}, "subtype"), ({"purity": True}, "purity")]
)
def test_confounders_affect_both_matrices(option, column):
    study = methylens.simulate("probes", genes=100, samples=200, sensitive=0, **option)
    for matrix in (study.methylation, study.expression):
        assert matrix.corrwith(study.samples[column].rank(), axis=1).abs().mean() > 0.15
