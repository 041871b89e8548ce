import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_limma import build_sheet, simulate_m_values, to_betas, to_m_values

import methylens
from methylens.simulation.regions import add_regions

STATUS = {"group": "status", "contrast": ("case", "control")}


@pytest.fixture(scope="module")
def study():
    return methylens.simulate("regions", probes=3000, regions=15, effect=1.5)


@pytest.fixture(scope="module")
def result(study):
    return find_in_study(study)


def find_in_study(study, betas=None, **options):
    betas = study.methylation if betas is None else betas
    options = {"samples": study.samples, "annotation": study.annotation, **STATUS} | options
    return methylens.find_regions(betas, **options)


def find_at_positions(m_values, positions, sheet, **options):
    betas = to_betas(m_values)
    annotation = pd.DataFrame({"probe": betas.index, "chr": "1", "position": positions})
    return methylens.find_regions(betas, samples=sheet, annotation=annotation, threads=1, **options)


def find_overlaps(regions, truth):
    """Significant regions x true regions."""
    called = regions[regions["significant"]]
    chrom, start, end = (called[[name]].to_numpy() for name in ("chrom", "start", "end"))
    is_near = (start <= truth["end"].to_numpy()) & (end >= truth["start"].to_numpy())
    return is_near & (chrom == truth["chrom"].to_numpy())


def test_simulated_regions_are_recovered_with_their_boundaries(study, result):
    overlaps = find_overlaps(result.regions, study.truth)
    assert overlaps.any(axis=0).mean() > 0.9 and (~overlaps.any(axis=1)).sum() <= 3
    exact = result.regions.merge(study.truth, on=["chrom", "start", "end", "n_probes"])
    assert len(exact) >= 9
    np.testing.assert_allclose(exact["log_fc_x"], exact["log_fc_y"], atol=0.6)


def test_effects_and_genes_are_those_of_the_member_probes(study, result):
    probes = methylens.differential(
        study.methylation, samples=study.samples, annotation=study.annotation, **STATUS
    ).probes
    for region in result.regions.iloc[::20].itertuples():
        is_inside = probes["position"].between(region.start, region.end)
        members = probes[is_inside & (probes["chrom"] == region.chrom)]
        assert len(members) == region.n_probes and np.diff(sorted(members["position"])).max() <= 500
        assert members["delta_beta"].mean() == pytest.approx(region.delta_beta)
        assert region.genes == ";".join(sorted(set(members["genes"])))
    assert result.regions["p"].is_monotonic_increasing
    assert result.regions["q"].between(result.regions["p"], 1).all()


def test_order_and_threads_do_not_matter(study, result):
    actual = find_in_study(study, study.methylation.iloc[::-1, ::-1], threads=1)
    pd.testing.assert_frame_equal(actual.regions, result.regions, rtol=1e-5)


@pytest.mark.parametrize(
    ("sample_count", "options"),
    [
        (20, STATUS),
        (8, STATUS),
        (20, STATUS | {"covariate": "purity"}),
        (20, STATUS | {"pair": "pair"}),
        (24, {"group": "site", "patient": "pair"}),
        (20, {"continuous": "purity"}),
    ],
)
def test_p_is_uniform_at_any_correlation_and_run_length(sample_count, options):
    rng, sizes = np.random.default_rng(0), np.tile([2, 3, 12], 600)
    runs = np.repeat(np.arange(len(sizes)), sizes)
    shared = rng.normal(size=(len(sizes), sample_count)) * (np.arange(len(sizes)) % 2)[:, None]
    m_values = simulate_m_values(0, len(runs), sample_count) + 0.8 * shared[runs]
    index = np.arange(sample_count)
    sheet = build_sheet(status=np.array(STATUS["contrast"])[index % 2], pair=index // 2)
    sheet = sheet.assign(purity=rng.random(sample_count) + index % 2, site=index // 2 % 3)
    if "covariate" in options:
        m_values += rng.normal(size=(len(sizes), 1))[runs] * sheet["purity"].to_numpy()
    if "pair" in options or "patient" in options:
        m_values += rng.normal(size=(len(sizes), sample_count))[runs][:, index // 2]
    m_values[rng.random(m_values.shape) < 0.02] = np.nan
    positions = 10_000 * runs + np.arange(len(runs)) % 17 * 20 + 1
    regions = find_at_positions(m_values, positions, sheet, **options).regions
    p = regions.groupby(regions["start"] // 10_000)["p"].min()
    assert 0.03 < (p < 0.05).mean() < 0.065 and regions["significant"].sum() <= 1
    assert (p < 0.05).groupby(p.index % 6).mean().max() < 0.1


@pytest.mark.parametrize("options", [{"group": "site"}, {"continuous": "age"}])
def test_f_test_and_trend_recover_regions(options):
    rng, m_values = np.random.default_rng(0), simulate_m_values(0, 1200, 24)
    probes = pd.DataFrame({"chrom": "chr1", "position": np.cumsum(np.tile([900] + [50] * 11, 100))})
    sheet = build_sheet(site=list("xyz") * 8, age=np.linspace(20, 80, 24))
    phenotype = (sheet["site"] == "z" if "group" in options else sheet["age"] / 50).to_numpy()
    truth = add_regions(m_values, probes, phenotype, rng, count=10, effect=0.7)
    regions = find_at_positions(m_values, probes["position"], sheet, **options).regions
    overlaps = find_overlaps(regions, truth)
    assert overlaps.any(axis=0).all() and (~overlaps.any(axis=1)).sum() <= 2


def test_sequenced_sites_give_long_and_opposite_regions_in_one_run(study):
    m_values = simulate_m_values(0, 3000, 16)
    m_values[500:650, ::2] += 1.5
    m_values[1000:1008, ::2] += 1.5
    m_values[1008:1016, ::2] -= 1.5
    betas = to_betas(m_values).set_axis([f"chr1:{100 * (n + 1)}" for n in range(3000)])
    sheet = build_sheet(status=["case", "control"] * 8)
    regions = methylens.find_regions(betas, samples=sheet, **STATUS).regions
    actual = regions.query("q < 0.001").sort_values("start")
    expected = [[50_100, 65_000], [100_100, 100_800], [100_900, 101_600]]
    np.testing.assert_allclose(actual[["start", "end"]], expected, atol=100)
    assert np.sign(actual["delta_beta"]).tolist() == [1, 1, -1]


@pytest.mark.slow
def test_real_cohort_with_permuted_labels_and_added_regions(real_data):
    directory = real_data / "cohorts/gse59685_cortex_chr22"
    betas, probes = (
        pd.read_csv(directory / f"{name}.tsv.gz", sep="\t", index_col=0)
        for name in ("beta", "probes")
    )
    probes, runs_with_findings, scores = probes.assign(chrom="chr1"), 0, []
    for seed in range(20):
        rng, m_values = np.random.default_rng(seed), to_m_values(betas).to_numpy(copy=True)
        is_case = rng.permutation(20) < 10
        sheet = build_sheet(status=np.where(is_case, "case", "control"))
        arguments = (m_values, probes["position"].to_numpy(), sheet)
        runs_with_findings += sum(find_at_positions(*arguments, **STATUS).n_changed) > 0
        if seed < 10:
            truth = add_regions(m_values, probes, is_case, rng, count=50, effect=0.5)
            overlaps = find_overlaps(find_at_positions(*arguments, **STATUS).regions, truth)
            scores.append((overlaps.any(axis=0).mean(), 1 - overlaps.any(axis=1).mean()))
    recall, false_fraction = np.mean(scores, axis=0)
    assert runs_with_findings <= 3 and recall >= 0.92 and false_fraction < 0.08


def test_three_pairs_get_a_warning_about_power():
    sheet = build_sheet(status=["case", "control"] * 3, donor=list("aabbcc"))
    m_values, positions = simulate_m_values(0, 40, 6), 100 * np.arange(1, 41)
    result = find_at_positions(m_values, positions, sheet, pair="donor", **STATUS)
    assert any("2 residual degrees of freedom" in event.message for event in result.run.notes)


def test_invalid_inputs_are_refused(study):
    with pytest.raises(methylens.InputError, match="has no probe positions"):
        find_in_study(study, annotation=study.annotation[["IlmnID", "UCSC_RefGene_Name"]])
    with pytest.raises(methylens.InputError, match="no residual degrees of freedom"):
        find_in_study(study, samples=study.samples[:2])
    with pytest.raises(methylens.InputError, match="within 500 bases"):
        find_in_study(study, study.methylation[::100])
    with pytest.raises(methylens.InputError, match="`max_gap` must be"):
        find_in_study(study, max_gap=0)


def test_the_command_writes_the_table_the_bed_file_and_loci(study, run_command, tmp_path):
    files = study.save(tmp_path / "in")
    status, output = run_command(
        *("regions", files["methylation"], "--samples", files["samples"], "--group", "status"),
        *("--contrast", "case", "control", "--min-delta-beta", "0.1"),
        *("--annotation", files["manifest"], "--out", tmp_path / "out"),
    )
    assert status == 0, output
    table = pd.read_csv(tmp_path / "out/regions.tsv", sep="\t")
    assert list(table)[:7] == ["chrom", "start", "end", "n_probes", "delta_beta", "p", "q"]
    expected = table.query("q < 0.05 and abs(delta_beta) >= 0.1").sort_values(["chrom", "start"])
    bed = pd.read_csv(tmp_path / "out/regions.bed", sep="\t", header=None)
    assert 0 < len(bed) < (table["q"] < 0.05).sum()
    assert bed[[0, 1, 2]].to_numpy().tolist() == [
        [row.chrom, row.start - 1, row.end] for row in expected.itertuples()
    ]
    assert (tmp_path / "out/figures/locus_1.svg").exists()


@pytest.mark.slow
@settings(max_examples=5)
@given(st.sampled_from([2, 3, 30]), st.integers(0, 2), st.booleans())
def test_report_renders_for_any_size_and_design(tmp_path_factory, probe_count, design, has_effect):
    m_values = simulate_m_values(0, probe_count, 9) + has_effect * np.tile([0, 3, 1], 3)
    m_values[2:3] = np.nan
    sheet = build_sheet(site=list("x$z") * 3, dose=[0, 3, 1] * 3)
    options = [{"group": "site"}, {"group": "site", "contrast": ("x", "$")}, {"continuous": "dose"}]
    result = find_at_positions(m_values, 100 + np.arange(probe_count), sheet, **options[design])
    assert result.save(tmp_path_factory.mktemp("report")).stat().st_size > 10_000
