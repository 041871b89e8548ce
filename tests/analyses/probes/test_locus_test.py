import warnings

import numpy as np
import pandas as pd
import pytest
from clusters import start_cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import methylens
from methylens import InputError
from methylens.analyses.probes import api
from methylens.runtime.errors import DataWarning


def run_probes(study, **options):
    inputs = {
        "methylation": study.methylation,
        "expression": study.expression,
        "annotation": study.annotation,
        "samples": study.samples,
    }
    return methylens.select_probes(**{**inputs, **options})


def get_links(study):
    columns = {"IlmnID": "probe", "UCSC_RefGene_Name": "gene"}
    return study.annotation[list(columns)].rename(columns=columns).dropna()


def swap_genes(links, seed):
    genes = np.random.default_rng(seed).permutation(links["gene"].unique())
    return links.assign(gene=links["gene"].map(dict(zip(genes, np.roll(genes, 1), strict=True))))


@pytest.fixture(scope="module")
def study():
    options = {"subtypes": 3, "purity": True, "enhancers": 15, "sensitive": 0.2}
    return methylens.simulate("probes", genes=150, samples=90, probes_per_gene=6, **options)


@pytest.fixture(scope="module")
def result(study):
    return run_probes(study, gene_models=study.gene_models)


@pytest.fixture(scope="module")
def windowed(study):
    return run_probes(study, gene_models=study.gene_models, window=40_000, covariate="purity")


def test_confounding_raises_mcc_but_makes_no_gene_sensitive(study, result):
    planted = study.truth.query("mechanism == 'graded'")
    sensitive = set(result.sensitive["gene"])
    assert len(set(planted["gene"]) - sensitive) <= 2 and len(sensitive - set(planted["gene"])) <= 4
    assert len(planted.merge(result.sensitive).query("probe == lead_probe")) >= 26
    assert set(result.tested["null"]) == {"distant"} and "methylation-sensitive" in repr(result)
    others = result.scored[~result.scored["gene"].isin(planted["gene"])]
    assert others["mcc"].mean() > 0.25
    assert others["mcc_trans"].mean() == pytest.approx(others["mcc"].mean(), abs=0.06)
    assert len(run_probes(study, annotation=swap_genes(get_links(study), 0)).sensitive) <= 1


def test_distant_probes_predict_nothing_without_confounding():
    study = methylens.simulate("probes", genes=100, samples=60, sensitive=1, probes_per_gene=5)
    table = run_probes(study, method="linear,top-two").comparison
    assert (table["mcc"] > 0.35).all() and (table["mcc_trans"].abs() < 0.06).all()


def test_the_test_does_not_depend_on_the_method_or_the_row_order(study, result):
    shuffled = {name: getattr(study, name)[::-1] for name in ("methylation", "expression")}
    other = run_probes(study, method="top-two", seed=5, threads=1, **shuffled)
    columns = ["p", "q", "lead_probe", "partial_correlation"]
    tables = [each.genes.set_index("gene")[columns].sort_index() for each in (result, other)]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_the_block_kernel_scores_as_the_evaluator_does(study, result, monkeypatch):
    monkeypatch.setattr(api, "MAX_CONTROL_GENES", 1)
    fused = run_probes(study, gene_models=study.gene_models)
    pd.testing.assert_frame_equal(fused.genes, result.genes)
    pd.testing.assert_frame_equal(fused.probes, result.probes)


def test_rare_silencing_is_detected_under_a_subtype():
    options = {"sensitive": 0, "silenced": 40, "subtypes": 2}
    study = methylens.simulate("probes", genes=600, samples=300, probes_per_gene=5, **options)
    is_planted = run_probes(study).sensitive["gene"].isin(study.truth["gene"])
    assert is_planted.sum() >= 38 and (~is_planted).sum() <= 5


def test_sex_makes_no_x_linked_gene_sensitive():
    study = methylens.simulate("probes", genes=1_100, samples=60, probes_per_gene=2, sensitive=0)
    is_x_linked, is_female = (study.annotation["CHR"] == "22").to_numpy(), np.arange(60) % 2
    annotation = study.annotation.assign(CHR=study.annotation["CHR"].mask(is_x_linked, "X"))
    betas, expression = study.methylation.copy(), study.expression.copy()
    betas[is_x_linked] = 0.6 * betas[is_x_linked] + np.float32(0.4 * is_female)
    expression[is_x_linked[::2]] += np.float32(2 * is_female)
    inputs = {"methylation": betas, "expression": expression}
    assert len(run_probes(study, annotation=annotation, **inputs).sensitive) <= 1
    assert len(run_probes(study, **inputs).sensitive) > 10


def test_a_gene_that_is_mostly_unexpressed_is_tested_but_not_scored(study):
    gene, probe = study.truth.query("sign == 'negative'").iloc[0][["gene", "probe"]]
    expression, betas = study.expression.copy(), study.methylation.copy()
    is_expressed = np.arange(90) < 9
    expression.loc[gene] = np.where(is_expressed, expression.loc[gene], 0)
    betas.loc[probe] = 0.1 * betas.loc[probe] + np.float32(0.8) * ~is_expressed
    row = (
        run_probes(study, methylation=betas, expression=expression)
        .genes.set_index("gene")
        .loc[gene]
    )
    assert row["status"] == "fewer than 5 samples down" and np.isnan(row["mcc"])
    assert row["q"] < 0.01 and row["lead_probe"] == probe


def test_a_small_panel_gets_the_parametric_test_adjusted_for_covariates():
    options = {"sensitive": 0, "subtypes": 2, "subtype_effect": 2}
    study = methylens.simulate("probes", genes=20, samples=100, **options)
    unadjusted = run_probes(study)
    assert set(unadjusted.tested["null"]) == {"parametric"} and unadjusted.factors is None
    assert "associated" in repr(unadjusted) and "sensitive" not in repr(unadjusted)
    assert len(unadjusted.sensitive) > 10
    assert run_probes(study, covariate="subtype").sensitive.empty
    assert run_probes(study, batch="subtype").sensitive.empty


def test_a_window_links_every_probe_near_a_start(study, windowed):
    models = study.gene_models
    signs = np.where(models["strand"] == "+", 1, -1)
    starts = models[["gene", "chrom"]].assign(
        tss=np.where(signs > 0, models["start"] + 1, models["end"]), sign=signs
    )
    pairs = study.annotation.assign(chrom="chr" + study.annotation["CHR"]).merge(starts)
    pairs["distance"] = (pairs["MAPINFO"] - pairs["tss"]) * pairs["sign"]
    expected = pairs.loc[pairs["distance"].abs() <= 40_000, ["IlmnID", "gene", "distance"]]
    assert list(windowed.pairs) == ["probe", "gene", "distance", "partial_correlation", "p", "q"]
    actual = windowed.pairs[["probe", "gene", "distance"]]
    assert sorted(actual.to_numpy().tolist()) == sorted(expected.to_numpy().tolist())
    assert windowed.pairs["p"].is_monotonic_increasing


def test_scan_pairs_returns_the_same_pairs(study, windowed):
    inputs = {name: getattr(study, name) for name in ("annotation", "gene_models", "samples")}
    actual = methylens.scan_pairs(
        study.methylation, study.expression, window=40_000, covariate="purity", **inputs
    )
    pd.testing.assert_frame_equal(actual, windowed.pairs)


def test_a_window_detects_enhancers(study, result, windowed):
    enhancers = study.truth.query("mechanism == 'enhancer'")
    assert len(enhancers.merge(windowed.pairs.query("q < 0.05 and partial_correlation < 0"))) >= 13
    assert result.sensitive["gene"].isin(enhancers["gene"]).sum() <= 2


def test_a_window_needs_only_positions_and_accepts_transcripts(study, windowed):
    accessions = study.gene_models.set_index("gene")["transcript"]
    actual = run_probes(
        study,
        expression=study.expression.rename(accessions),
        annotation=study.annotation[["IlmnID", "CHR", "MAPINFO"]],
        gene_models=study.gene_models,
        window=40_000,
    ).pairs
    expected = windowed.pairs.assign(gene=windowed.pairs["gene"].map(accessions))
    assert len(actual) == len(expected) == len(actual.merge(expected, on=list(actual)[:3]))


def test_the_factor_table_reproduces_the_partial_correlations(study, windowed):
    design = windowed.factors.set_index("sample").join(study.samples["purity"]).assign(one=1)
    complete = study.methylation.dropna().index
    for pair in windowed.pairs[windowed.pairs["probe"].isin(complete)][::300].itertuples():
        scores = stats.norm.ppf((study.expression.loc[pair.gene].rank() - 0.5) / len(design))
        values = np.column_stack([study.methylation.loc[pair.probe], scores])
        residuals = values - design.to_numpy() @ np.linalg.lstsq(design.to_numpy(), values)[0]
        assert pair.partial_correlation == pytest.approx(np.corrcoef(residuals.T)[0, 1], abs=1e-4)


def test_samples_that_lack_a_covariate_are_dropped(study):
    sheet = study.samples.assign(purity=study.samples["purity"][5:])
    assert run_probes(study, samples=sheet, covariate="purity").sample_count == 85


def test_bad_options_are_refused_before_any_work(study, monkeypatch):
    monkeypatch.setattr(api, "scan_loci", None)
    sheet = study.samples.assign(site=[f"site {min(index, 85)}" for index in range(90)])
    window = {"window": 1_000, "gene_models": study.gene_models}
    for options, message in (
        ({"samples": sheet, "covariate": "site"}, "too few samples for the covariates 'site'"),
        ({"covariate": "age"}, "age"),
        ({"window": 1_000}, "`window` needs .* `gene_models`"),
        ({**window, "annotation": get_links(study)}, "`window` needs probe positions"),
        ({**window, "window": 0}, "`window` must be"),
        ({"plot_gene": "SIM0001"}, "Cannot plot 'SIM0001'.*Did you mean"),
        ({"plot_color": "stage"}, "stage"),
    ):
        with pytest.raises(InputError, match=message):
            run_probes(study, **options)


def test_any_gene_has_a_locus_figure(study, result):
    figure = result.plot.locus("sim00007", color="subtype")
    texts = [text.get_text() for text in figure.findobj(lambda each: hasattr(each, "get_text"))]
    assert {"NM_900007", "CpG islands", "subtype 3"} <= set(texts)
    lead_probe = result.genes.set_index("gene")["lead_probe"]["SIM00007"]
    points = np.vstack([line.get_xydata() for line in figure.axes[-1].lines])
    np.testing.assert_allclose(np.sort(points[:, 0]), np.sort(study.methylation.loc[lead_probe]))
    assert len(result.plot.locus("SIM00007", color="purity").axes[-1].lines) == 5
    with pytest.raises(InputError, match="no such gene"):
        result.plot.locus("BRCA1")


@pytest.mark.slow
@settings(max_examples=5)
@given(st.integers(0, 99), st.integers(1, 3), st.integers(1, 3), st.sampled_from([0, 1, 2]))
def test_the_report_renders_for_minimal_studies(tmp_path_factory, seed, genes, probes, variant):
    options = {"probes_per_gene": probes, "sensitive": 0, "seed": seed, "subtypes": 12}
    study = methylens.simulate("probes", genes=genes, samples=30, **options)
    variants = (
        {"annotation": get_links(study), "plot_color": "subtype"},
        {"gene_models": study.gene_models, "window": 50_000},
        {"plot_gene": "SIM00001"},
    )
    report = run_probes(study, **variants[variant]).save(tmp_path_factory.mktemp("report") / "out")
    figures = {path.stem for path in (report.parent / "figures").iterdir()}
    assert "locus_SIM00001" in figures and not figures & {"protocols", "violins"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "min_count"),
    [("tcga_brca_450k_paired", 650), ("gse85212_medulloblastoma_paired", 150)],
)
def test_real_genes_follow_their_own_probes_only(real_data, name, min_count):
    directory = real_data / "cohorts" / name
    inputs = (directory / "beta.tsv.gz", directory / "expression_log2.tsv.gz")
    links = pd.read_csv(directory / "probe_gene.tsv", sep="\t")
    observed, swapped = (
        len(methylens.select_probes(*inputs, annotation=table).sensitive)
        for table in (links, swap_genes(links, 0))
    )
    assert observed >= min_count and swapped < 0.02 * observed


@pytest.mark.slow
def test_real_distal_pairs_depend_on_the_true_positions(real_data):
    directory = real_data / "cohorts/tcga_lusc_distal_paired"
    probes = pd.read_csv(directory / "probes.tsv.gz", sep="\t")
    permuted = probes.assign(position=np.random.default_rng(0).permutation(probes["position"]))
    inputs = (directory / "beta.tsv.gz", directory / "expression_log2.tsv.gz")
    options = {
        "gene_models": real_data / "genome/hg19_refFlat.txt.gz",
        "gene_info": real_data / "genesets/Homo_sapiens.gene_info.gz",
        "window": 500_000,
    }
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        observed, null = (
            (methylens.scan_pairs(*inputs, annotation=table, **options)["q"] < 0.05).sum()
            for table in (probes, permuted)
        )
    assert observed >= 200 and null < 0.06 * observed


@pytest.mark.slow
def test_a_cluster_gives_the_same_tables(study, windowed, tmp_path):
    with start_cluster(tmp_path, 1) as cluster:
        options = {"gene_models": study.gene_models, "window": 40_000, "covariate": "purity"}
        actual = run_probes(study, scheduler=cluster.address, **options)
    for name, expected in windowed.tables.items():
        pd.testing.assert_frame_equal(actual.tables[name], expected, check_exact=True)


def test_an_empty_covariate_is_named(study):
    with pytest.raises(InputError, match="no value of 'stage' for any sample"):
        run_probes(study, samples=study.samples.assign(stage=np.nan), covariate="stage")


def test_an_annotation_without_genes_asks_for_gene_models(study):
    positions = study.annotation[["IlmnID", "CHR", "MAPINFO"]]
    with pytest.raises(InputError, match="links no probe to a gene"):
        run_probes(study, annotation=positions)


def test_overlap_warns_if_the_runs_have_different_nulls(result):
    with pytest.warns(DataWarning, match=r"null differs \(shuffled\)"):
        methylens.overlap(result, result.genes.drop(columns="null"))
    with warnings.catch_warnings(action="error"):
        methylens.overlap(result, result)


def test_one_gene_has_no_confidence_interval(study):
    summary = "\n".join(run_probes(study, expression=study.expression[:1]).summary())
    assert "no 95% CI" in summary


def test_overlapping_windows_keep_the_power_of_enrichment():
    study = methylens.simulate("probes", genes=400, samples=60, probes_per_gene=3, seed=4)
    options = {"gene_models": study.gene_models, "sets": study.gene_sets, "window": 100_000}
    terms = run_probes(study, **options).enrichment["sensitive"].significant
    assert len(terms) and terms["name"].str.contains("planted").all()
