from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

import methylens
from methylens import InputError
from methylens.analyses.function.config import FunctionConfig
from methylens.analyses.function.dataset import build_dataset
from methylens.analyses.function.scorers import SCORER_BUILDERS
from methylens.analyses.function.strata import plan_strata
from methylens.io.loading import load_methylation
from methylens.runtime.parallel import SERIAL


@pytest.fixture(scope="module")
def study():
    return methylens.simulate("function", effect=0.8)


@pytest.fixture(scope="module")
def betas(study):
    return methylens.collapse(study.methylation, annotation=study.annotation).gene_methylation


@pytest.fixture(scope="module")
def result(study, tmp_path_factory):
    files = study.save(tmp_path_factory.mktemp("function") / "in")
    return methylens.predict_function(
        study.methylation,
        files["go"],
        ontology=files["ontology"],
        annotation=study.annotation,
        gene_models=files["genes"],
        samples=study.samples,
        expression=study.expression,
    )


def test_planted_modules_are_predicted_and_the_controls_are_at_chance(result):
    assert result.overall["auc"].drop("naive").min() > 0.7
    controls = result.get_aucs("control")
    assert controls["chromosomes held out"] > 0.7
    assert controls[["shuffled gene names", "random probes"]].between(0.45, 0.55).all()
    regions = result.get_aucs("region")
    assert regions["body"] > regions["TSS1500"] > regions["TSS50"]
    assert list(result.get_aucs("expression").index) == ["methylation", "expression", "both"]
    assert result.models["root"].nunique() == 4


def test_strata_have_equal_sizes(result):
    strata = result.comparisons[result.comparisons["kind"].str.startswith("stratum")]
    assert set(strata["kind"]) == {"stratum: age", "stratum: tissue"}
    assert (strata.groupby("kind")["samples"].nunique() == 1).all()


def test_a_censored_age_does_not_make_the_column_categorical():
    samples = pd.DataFrame({"age": [*map(str, range(5, 90)), ">89"]})
    config = FunctionConfig.from_keywords({"methylation": "betas.tsv", "sets": "go"})
    assert list(plan_strata(samples, config)["age"]) == [
        "under 30",
        "30 to 60",
        "over 60",
        "(mixed)",
    ]


def test_withheld_genes_return_as_candidates_and_neighbours_share_a_module(study, result):
    module = study.truth.set_index("gene")["module"]
    unknown = result.candidates.query("gene_terms == 0 and rank <= 3 and term_auc > 0.8")
    planted = unknown["name"].str.extract(r"module (\d+)")[0].astype(int)
    assert len(unknown) > 10 and (unknown["gene"].map(module) == planted).mean() > 0.8
    nearest = result.neighbours.query("rank == 1")
    assert (nearest["gene"].map(module) == nearest["neighbour"].map(module)).mean() > 0.7


def test_gba_equals_corrcoef_with_roc_auc_score(study, betas):
    terms = methylens.predict_function(betas, study.gene_sets, model="gba", quick=True).terms
    annotated = betas[betas.index.isin(study.gene_sets["gene"])]
    correlations = np.corrcoef(annotated.T.fillna(annotated.mean(axis=1)).T) - np.eye(
        len(annotated)
    )
    genes = study.gene_sets.groupby("term")["gene"].unique()
    for term, auc in zip(terms["term"], terms["auc"], strict=True):
        y = annotated.index.isin(genes[term])
        expected = roc_auc_score(y, correlations[y].sum(0) / (y.sum() - y))
        assert auc == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("model", ["kernel", "logistic", "gba"])
def test_a_genes_own_terms_never_inform_its_scores(study, betas, model):
    sets = methylens.load_gene_sets(study.gene_sets)
    config = FunctionConfig.from_keywords({"methylation": betas, "sets": sets})
    dataset = build_dataset(load_methylation(betas), sets, config)[0]
    flipped = dataset.members.toarray()
    flipped[:, 0] = 1 - flipped[:, 0]
    scores = []
    for variant in (dataset, replace(dataset, members=sparse.csr_array(flipped))):
        scorer = SCORER_BUILDERS[model](variant, SERIAL)
        scores.append(scorer.score(variant.terms, variant.members, **scorer.inputs)[:, 0])
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_noise_scores_at_chance():
    noise = methylens.simulate("function", genes=1_500, probes=4_500, samples=60, effect=0)
    result = methylens.predict_function(
        noise.methylation, noise.gene_sets, annotation=noise.annotation, quick=True
    )
    assert result.overall["auc"].drop("naive").between(0.47, 0.53).all()


def test_the_order_of_rows_and_columns_changes_nothing(study, betas):
    first, second = (
        methylens.predict_function(values, study.gene_sets, quick=True).tables
        for values in (betas, betas.iloc[::-1, ::-1])
    )
    for name, table in first.items():
        pd.testing.assert_frame_equal(second[name], table, obj=name)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_size": 300, "max_size": 400}, "No gene set has 300 to 400"),
        ({"region": "TSS200"}, "are genes already"),
        ({"model": "gbm"}, "gbm.*gba"),
        ({"neighbours": ["NOSUCH1"]}, "NOSUCH1"),
    ],
)
def test_bad_options_are_named(study, betas, options, cause):
    with pytest.raises(InputError, match=cause):
        methylens.predict_function(betas, study.gene_sets, **options)


def simulate_gene_clusters(seed, correlation):
    """Noise in which each term is a tandem cluster of 12 correlated genes, the last unannotated."""
    rng = np.random.default_rng(seed)
    cluster = np.arange(480) // 12
    m_values = correlation**0.5 * rng.normal(size=(40, 60))[cluster]
    m_values += (1 - correlation) ** 0.5 * rng.normal(size=m_values.shape)
    genes = pd.Index([f"GENE{index}" for index in range(480)])
    betas = pd.DataFrame(1 / (1 + 2**-m_values), genes).add_prefix("s")
    sets = pd.DataFrame({"term": [f"term {index}" for index in cluster], "gene": genes})
    return betas, sets[np.arange(480) % 12 < 11]


def count_cluster_candidates(result):
    clusters = result.candidates["gene"].str[4:].astype(int) // 12
    return (result.candidates["name"] == "term " + clusters.astype(str)).sum()


@pytest.mark.parametrize("chromosome_count", [1, 10])
@pytest.mark.parametrize("model", ["kernel", "gba"])
def test_nearby_genes_give_no_confident_candidates(tmp_path, model, chromosome_count):
    betas, sets = simulate_gene_clusters(0, 0.7)
    with (tmp_path / "genes.refFlat").open("w") as file:
        for index, gene in enumerate(betas.index):
            chrom, start = 1 + index * chromosome_count // 480, 50_000 * (index + 1)
            span = f"{start}\t{start + 1000}"
            file.write(
                f"{gene}\tNM_{index}\tchr{chrom}\t+\t{span}\t{span}\t1\t{start},\t{start + 1000},\n"
            )
    options = {"model": model, "quick": True, "candidates": 1, "clusters": 2}
    result = methylens.predict_function(
        betas, sets, gene_models=tmp_path / "genes.refFlat", **options
    )
    assert result.overall.loc[model, "auc"] > 0.95
    assert count_cluster_candidates(result) <= 6
    assert count_cluster_candidates(methylens.predict_function(betas, sets, **options)) == 40


def test_without_positions_near_identical_genes_are_no_candidates():
    betas, sets = simulate_gene_clusters(0, 0.97)
    assert count_cluster_candidates(methylens.predict_function(betas, sets, quick=True)) == 0


def test_a_gene_inside_a_member_is_no_candidate_for_its_term(study):
    term, host = study.gene_sets.iloc[0]
    copies = study.annotation[study.annotation["UCSC_RefGene_Name"] == host]
    annotation = pd.concat([study.annotation, copies.assign(UCSC_RefGene_Name="NESTED")])
    links = annotation[["IlmnID", "UCSC_RefGene_Name"]].set_axis(["probe", "gene"], axis=1)
    options = {"annotation": links, "quick": True, "candidates": 200}
    candidates = methylens.predict_function(
        study.methylation, study.gene_sets, **options
    ).candidates
    terms = set(candidates.loc[candidates["gene"] == "NESTED", "name"])
    assert terms and term not in terms


@pytest.mark.slow
def test_precision_is_calibrated_on_genes_whose_terms_are_hidden():
    study = methylens.simulate("function", genes=1_200, probes=6_000, samples=80, effect=0.6)
    betas = methylens.collapse(study.methylation, annotation=study.annotation).gene_methylation
    options = {"annotation": study.annotation, "model": "kernel", "quick": True, "clusters": 2}
    tables, genes = [], np.random.default_rng(0).permutation(study.gene_sets["gene"].unique())
    for hidden in np.array_split(genes, 4):
        visible = study.gene_sets[~study.gene_sets["gene"].isin(hidden)]
        candidates = methylens.predict_function(betas, visible, **options).candidates
        tables.append(candidates[candidates["gene"].isin(hidden)])
    candidates = pd.concat(tables, ignore_index=True)
    pairs = pd.MultiIndex.from_frame(candidates[["name", "gene"]])
    errors = candidates["precision"] - pairs.isin(pd.MultiIndex.from_frame(study.gene_sets))
    assert candidates["precision"].max() > 0.5
    assert errors.groupby(candidates["precision"] > 0.3).mean().abs().max() < 0.05


@pytest.mark.slow
def test_the_interval_of_noise_covers_chance():
    covered_count = 0
    for seed in range(12):
        betas, sets = simulate_gene_clusters(seed, 0)
        result = methylens.predict_function(betas, sets, model="gba", quick=True, clusters=2)
        low, high = result.get_interval("auc")
        assert 0.02 < high - low < 0.12
        covered_count += low < 0.5 < high
    assert covered_count >= 10


def test_duplicate_arrays_count_once(study):
    copies = study.methylation.iloc[:, :40].add_suffix("_copy")
    expected, actual = (
        methylens.predict_function(
            betas, study.gene_sets, annotation=study.annotation, model="gba", quick=True
        )
        for betas in (study.methylation, study.methylation.join(copies))
    )
    assert actual.n_samples == expected.n_samples
    pd.testing.assert_frame_equal(actual.terms, expected.terms)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["naive", "kernel"])
def test_the_report_renders_for_one_term_of_noise(tmp_path, model):
    betas, _ = simulate_gene_clusters(0, 0)
    sets = pd.DataFrame({"term": ["small"] * 10 + ["large"] * 200, "gene": betas.index[:210]})
    result = methylens.predict_function(betas.iloc[:, :5], sets, model=model)
    assert len(result.terms) == 1 and "95% CI" in result.save(tmp_path / "out").read_text()
    assert (tmp_path / "out/figures/models.svg").exists() == (model != "naive")


def test_too_little_data_is_named(study, betas):
    with pytest.raises(InputError, match="has 3 samples"):
        methylens.predict_function(betas.iloc[:, :3], study.gene_sets)
    with pytest.raises(InputError, match="gene set"):
        methylens.predict_function(betas.add_prefix("other", axis=0), study.gene_sets)
