import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import methylens
from methylens import InputError
from methylens.analyses.collapse import api as collapse_module
from methylens.stats.group_summaries import compute_group_means, compute_group_medians

# Both genes span 10,001 to 14,000, with an intron from 11,001 to 13,000.
MODELS = "".join(
    f"{gene}\tNM_{n}\tchr{n}\t{strand}\t10000\t14000\t10500\t13500\t2\t10000,13000,\t11000,14000,\n"
    for n, (gene, strand) in enumerate((("PLUS", "+"), ("MINUS", "-")), 1)
)
POSITIONS = (8_000, 9_000, 9_900, 9_970, 10_030, 12_000, 13_970, 14_030, 14_100, 15_000, 16_000)
ISLANDS = (9_970, 10_030, 14_100)


@pytest.fixture
def collapse_positions(tmp_path):
    """Collapse, and give the positions of the probes that each of the two genes was made from."""
    table = pd.DataFrame(
        [
            (
                f"cg{n}{position:07d}",
                f"chr{n}",
                position,
                "Island" if position in ISLANDS else "OpenSea",
            )
            for n in (1, 2)
            for position in POSITIONS
        ],
        columns=["IlmnID", "CHR", "MAPINFO", "Relation_to_UCSC_CpG_Island"],
    )
    betas = pd.DataFrame(np.random.default_rng(0).random((len(table), 3)), table["IlmnID"])
    (tmp_path / "genes.refFlat").write_text(MODELS)

    def collapse(**options):
        result = methylens.collapse(
            betas.add_prefix("s"),
            annotation=table,
            gene_models=tmp_path / "genes.refFlat",
            **options,
        )
        probes = result.genes.set_index("gene")["probes"].str.split(";")
        for gene, names in probes.items():
            expected = betas.loc[names].agg(options.get("summary", "mean"))
            np.testing.assert_allclose(result.gene_methylation.loc[gene], expected, atol=1e-6)
        return [[int(name[3:]) for name in probes.get(gene, [])] for gene in ("PLUS", "MINUS")]

    return collapse


@pytest.mark.parametrize(
    ("options", "plus", "minus"),
    [
        ({"region": "TSS50"}, [9_970, 10_030], [13_970, 14_030]),
        ({"region": "TSS200"}, [9_900, 9_970], [14_030, 14_100]),
        ({"region": "tss1500"}, [9_000, 9_900, 9_970], [14_030, 14_100, 15_000]),
        (
            {"region": "body", "summary": "median"},
            [10_030, 12_000, 13_970],
            [10_030, 12_000, 13_970],
        ),
        ({"region": "body", "cut": "exons"}, [10_030, 13_970], [10_030, 13_970]),
        ({"region": "TSS200-1500"}, [9_000], [15_000]),
        ({"region": "TSS0-1500"}, [9_000, 9_900, 9_970], [14_030, 14_100, 15_000]),
        ({"cut": "introns"}, [12_000], [12_000]),
        ({"region": "TSS1500", "cut": "islands"}, [9_970], [14_100]),
    ],
)
def test_regions_follow_the_strand(collapse_positions, options, plus, minus):
    assert collapse_positions(**options) == [plus, minus]


def test_a_bed_file_counts_from_zero(collapse_positions, tmp_path):
    (tmp_path / "enhancers.bed").write_text("1\t9899\t9969\n1\t12000\t12500\n")
    assert collapse_positions(bed=tmp_path / "enhancers.bed") == [[9_900], []]


def test_a_regions_table_counts_from_one(collapse_positions, tmp_path):
    rows = [
        "chrom\tstart\tend\tn_probes\tq",
        "chr1\t9900\t9970\t2\t0.01",
        "chr2\t9901\t9969\t2\t0.01",
    ]
    (tmp_path / "regions.tsv").write_text("\n".join(rows) + "\n")
    assert collapse_positions(bed=tmp_path / "regions.tsv") == [[9_900, 9_970], []]


def test_an_anndata_layer_gives_an_anndata(tmp_path):
    study = methylens.simulate("function", genes=48, samples=6)
    expected = methylens.collapse(study.methylation, annotation=study.annotation)
    data = anndata.AnnData(
        1 - study.methylation.T, study.samples, layers={"b": study.methylation.T}
    )
    result = methylens.collapse(data, annotation=study.annotation, layer="b")
    np.testing.assert_array_equal(result.gene_methylation.X.T, expected.gene_methylation)
    assert list(result.gene_methylation.var_names) == list(expected.gene_methylation.index)
    assert list(result.gene_methylation.obs["age"]) == list(study.samples["age"])
    result.gene_methylation.write_h5ad(tmp_path / "genes.h5ad")
    table = pd.read_table(
        result.save(tmp_path / "out").with_name("gene_methylation.tsv"), index_col=0
    )
    np.testing.assert_allclose(table, expected.gene_methylation, atol=1e-7)


@given(st.integers(0, 10**6), st.lists(st.integers(1, 40), min_size=1), st.integers(1, 140))
def test_means_and_medians_are_pandas(seed, sizes, samples):
    rng = np.random.default_rng(seed)
    values = rng.random((sum(sizes), samples), np.float32).round(2)
    values[rng.random(values.shape) < 0.3] = np.nan
    groups = pd.DataFrame(values).groupby(np.repeat(np.arange(len(sizes)), sizes))
    offsets = np.cumsum([0, *sizes])
    np.testing.assert_allclose(compute_group_means(values, offsets), groups.mean(), atol=1e-6)
    np.testing.assert_allclose(compute_group_medians(values, offsets), groups.median(), atol=1e-6)


def test_a_store_read_in_blocks_gives_the_same_table(tmp_path, monkeypatch, run_command):
    files = methylens.simulate("probes", genes=30, samples=45).save(tmp_path / "in")
    assert run_command("convert", files["methylation"], "--out", tmp_path / "betas.zarr")[0] == 0
    monkeypatch.setattr(collapse_module, "MAX_IN_MEMORY_VALUES", 0)
    monkeypatch.setattr("methylens.preprocess.streaming.MAX_LOADED_VALUES", 0)
    written = []
    for source in (files["methylation"], tmp_path / "betas.zarr"):
        result = methylens.collapse(source, annotation=files["manifest"], summary="median")
        result.save(tmp_path / "out")
        written.append((tmp_path / "out/gene_methylation.tsv").read_text())
    assert isinstance(result.values, collapse_module.DiskMatrix)
    assert written[0] == written[1]


def test_the_report_renders_for_one_gene_and_one_sample(tmp_path):
    betas = pd.DataFrame({"s1": [0.2, 0.4]}, ["cg00000001", "cg00000002"])
    result = methylens.collapse(
        betas, annotation=pd.DataFrame({"probe": betas.index, "gene": "A1BG"})
    )
    assert "A1BG" in result.save(tmp_path / "out").read_text()
    assert result.gene_methylation.iloc[0, 0] == pytest.approx(0.3)


def test_a_region_that_the_annotation_cannot_locate_is_refused():
    study = methylens.simulate("probes", genes=10)
    with pytest.raises(InputError, match="Add `gene_models`"):
        methylens.collapse(study.methylation, annotation=study.annotation, region="TSS50")
