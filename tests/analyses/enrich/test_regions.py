import numpy as np
import pandas as pd
import pytest

import methylens
from methylens import InputError
from methylens.annotation.intervals import encode_positions


def list_candidates(annotation):
    """Every cluster of two or more probes with gaps of at most 500 bases."""
    probes = annotation.probes.dropna(subset="position").assign(key=encode_positions)
    probes = probes.sort_values("key").reset_index()
    regions = probes.groupby((probes["key"].diff() > 500).cumsum()).agg(
        chrom=("chrom", "first"),
        start=("position", "min"),
        end=("position", "max"),
        n_probes=("probe", "size"),
        probe=("probe", "first"),
    )
    regions = regions[regions["n_probes"] > 1].reset_index(drop=True)
    return regions.assign(genes=annotation.get_genes(regions.pop("probe")).to_numpy())


@pytest.fixture(scope="module")
def array(study):
    return methylens.load_annotation(study.annotation)


@pytest.fixture(scope="module")
def regions(study, array):
    """Significant on the genes of one planted term, and at random."""
    table = list_candidates(array)
    planted = study.gene_sets.query("term == 'simulated planted theme, term 1'")["gene"]
    is_significant = table["genes"].isin(planted) & ~table["genes"].duplicated()
    is_significant |= np.random.default_rng(0).random(len(table)) < 0.03
    return table.assign(delta_beta=0.2, q=np.where(is_significant, 0.001, 0.8))


def test_every_form_of_the_regions_gives_the_same_genes(study, array, regions, tmp_path):
    significant = regions.query("q < 0.05")
    bed = significant.assign(start=significant["start"] - 1)[["chrom", "start", "end"]]
    regions.to_csv(tmp_path / "regions.tsv", sep="\t", index=False)
    significant.to_csv(tmp_path / "filtered.csv")
    bed.to_csv(tmp_path / "regions.bed", sep="\t", index=False, header=False)
    (tmp_path / "track.bed").write_text("track name=x\n" + (tmp_path / "regions.bed").read_text())
    expected = methylens.enrich(regions, study.gene_sets, annotation=array)
    probe_count = expected.genes["probes"].str.count(";").sum() + len(expected.genes)
    assert probe_count == significant["n_probes"].sum()
    for source in (*tmp_path.iterdir(), bed, bed.set_axis(range(3), axis=1)):
        actual = methylens.enrich(source, study.gene_sets, annotation=array)
        pd.testing.assert_series_equal(actual.genes["probes"], expected.genes["probes"])
        assert "planted" in actual.themes["name"].item()


def test_a_complete_table_needs_no_annotation(study, array, regions):
    actual = methylens.enrich(regions, study.gene_sets)
    expected = methylens.enrich(regions, study.gene_sets, annotation=array)
    np.testing.assert_allclose(actual.terms["log10_p"], expected.terms["log10_p"], atol=0.3)


def test_the_tested_regions_may_be_given_as_the_background(study, array, regions):
    options = {"sets": study.gene_sets, "annotation": array}
    actual = methylens.enrich(regions.query("q < 0.05"), background=regions, **options)
    pd.testing.assert_frame_equal(actual.terms, methylens.enrich(regions, **options).terms)


def test_regions_that_cannot_be_mapped_are_refused(study, array, regions):
    shifted = regions.assign(start=regions["start"] + 30_007, end=regions["start"] + 30_020)
    for items, annotation, message in [
        (regions.query("q < 0.05"), None, "need the probes or sites"),
        (regions, array.links[["probe", "gene"]], "no probe positions"),
        (shifted, array, "one genome build"),
    ]:
        with pytest.raises(InputError, match=message):
            methylens.enrich(items, study.gene_sets, annotation=annotation)


@pytest.mark.slow
def test_random_regions_of_the_450k_array_enrich_no_go_term(human):
    candidates, rng = list_candidates(human.array), np.random.default_rng(0)
    false_lists = 0
    for weights in [None, "n_probes"] * 3:
        items = candidates.sample(1000, weights=weights, replace=True, random_state=rng)
        result = methylens.enrich(items.iloc[:, :4], human.go, annotation=human.array)
        false_lists += not result.themes.empty
    assert false_lists <= 1
