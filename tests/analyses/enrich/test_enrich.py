import json

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import methylens
from methylens import InputError
from methylens.annotation.gene_sets import load_gene_sets
from methylens.annotation.genes import load_gene_names
from methylens.annotation.probes import load_annotation
from methylens.enrichment.overrepresentation import enrich_genes, enrich_probes
from methylens.enrichment.universe import build_gene_universe, build_probe_universe
from methylens.io.writers import create_output_directory, write_table
from methylens.report.enrich.page import build_enrichment_section


@pytest.fixture(scope="module")
def array(study):
    return load_annotation(study.annotation)


@pytest.fixture(scope="module")
def enrich(study, array):
    def run_enrich(items=study.truth["probe"], sets=study.gene_sets, **options):
        return methylens.enrich(items, sets, **{"annotation": array, **options})

    return run_enrich


def assert_same(first, second):
    for name, table in first.tables.items():
        pd.testing.assert_frame_equal(table, second.tables[name])


def get_warnings(result):
    return " ".join(event.message for event in result.run.notes if event.action == "warning")


def test_the_planted_theme_is_enriched_and_the_decoy_only_by_the_plain_test(enrich):
    (theme,) = enrich().themes.itertuples()
    assert "planted" in theme.name
    assert theme.n_terms == 6
    assert enrich(test="hypergeometric").themes["name"].str.contains("decoy").any()


def test_the_plain_test_equals_scipy(enrich, study):
    terms = enrich(test="hypergeometric").terms
    query_genes, sets = set(study.truth["gene"]), study.gene_sets.groupby("term")["gene"].agg(set)
    assert set(terms["term"]) == set(sets.index)
    for term in terms.itertuples():
        shared, size = sets[term.term] & query_genes, len(sets[term.term])
        assert (term.size, term.overlap, term.genes) == (
            size,
            len(shared),
            ";".join(sorted(shared)),
        )
        assert term.p == pytest.approx(
            stats.hypergeom.sf(len(shared) - 1, 2000, size, len(query_genes))
        )
    np.testing.assert_allclose(terms["q"], stats.false_discovery_control(terms["p"]))


def test_the_order_of_rows_and_the_threads_change_nothing(enrich, study):
    items, sets, manifest = (
        table.sample(frac=1, random_state=0)
        for table in (study.truth["probe"], study.gene_sets, study.annotation)
    )
    assert_same(enrich(threads=1), enrich(items, sets, annotation=manifest, threads=2))


def test_epicv2_suffixes_and_repeats_change_nothing(enrich, study):
    probes = study.truth["probe"]
    assert_same(enrich(), enrich([*(probes + "_TC11"), *(probes + "_BC21")]))


def test_a_region_cuts_both_the_list_and_the_background(enrich, array):
    links = array.links
    inside = links[links["region"].isin(["TSS1500", "TSS200", "5'UTR", "1stExon"])]
    table = inside[["probe", "gene"]].join(array.probes, on="probe")
    assert_same(enrich(region="promoter"), enrich(annotation=table))
    assert_same(enrich(region="promoter"), enrich(region=["tss1500,TSS200", "5UTR", "1stExon"]))


def test_a_background_is_read_from_a_list_or_from_any_matrix(enrich, study, tmp_path):
    probes = study.methylation.index[:9000]
    values = np.random.default_rng(0).random((len(probes), 24)).round(3)
    matrix = pd.DataFrame(values, probes, [f"sample{n}" for n in range(24)])
    matrix.to_csv(tmp_path / "betas.csv.gz")
    matrix.T.to_csv(tmp_path / "transposed.csv")
    matrix.iloc[:, :3].to_csv(tmp_path / "narrow.csv")
    subset = enrich(annotation=study.annotation[:9000])
    assert subset.enrichment.background_size < 1000
    for background in (list(probes), matrix, anndata.AnnData(matrix.T), *tmp_path.iterdir()):
        assert_same(subset, enrich(background=background))


def test_a_background_of_genes_serves_probes_and_one_of_probes_serves_genes(enrich, study, array):
    links = array.links[array.links["gene"] < "SIM01000"]
    for items in (study.truth["probe"], study.truth["gene"]):
        assert_same(
            enrich(items, background=links["gene"]), enrich(items, background=links["probe"])
        )


def test_a_gene_list_is_corrected_with_an_annotation_and_warned_about_without(enrich, study):
    genes = study.truth["gene"]
    pd.testing.assert_frame_equal(enrich(genes).terms, enrich().terms)
    bare = enrich(genes, annotation=None)
    assert bare.parameters["test"] == "hypergeometric"
    assert "cannot correct" in get_warnings(bare)


def test_genes_match_by_any_name_and_the_rest_are_listed(gene_info):
    sets = {"set": ["TP53", "H3-3A", "SEPTIN9", "SEPT6", "CDKN2A"], "other": ["A", "B", "C"]}
    names = ["ENSG00000141510.17", "H3F3A;H3F3A;23157", "9-Sep", "P16", "NOVEL"]
    result = methylens.enrich(names, sets, gene_info=gene_info)
    assert result.terms["genes"][0] == "H3-3A;SEPTIN6;SEPTIN9;TP53"
    dropped = [event.items for event in result.run.notes if event.action == "dropped"]
    assert dropped == [("P16: ARPC5 or CDKN2A",), ("P16", "NOVEL")]


def test_loaded_sets_are_described_in_the_record_and_not_copied(gene_info):
    sets = load_gene_sets({"a": ["TP53", "A", "B"], "b": ["C"]}, names=load_gene_names(gene_info))
    assert "LFS1" not in json.dumps(methylens.enrich(["P53"], sets).run.to_json())


def test_only_terms_of_the_chosen_sizes_are_tested(enrich):
    sizes = enrich().terms["size"]
    selected = enrich(min_size=50, max_size=84).terms["size"]
    assert 0 < len(selected) == sizes.between(50, 84).sum() < len(sizes)


@pytest.fixture(scope="module")
def differences(study):
    betas = study.methylation[:15_000]
    contrast = ("case", "control")
    return methylens.differential(betas, samples=study.samples, group="group", contrast=contrast)


@pytest.mark.parametrize(
    ("options", "select_rows"),
    [
        ({}, lambda table: table.query("q < 0.05")),
        ({"max_q": 0.3}, lambda table: table.query("q < 0.3")),
        ({"direction": "down"}, lambda table: table.query("q < 0.05 and log_fc < 0")),
        ({"top": 100}, lambda table: table.head(100)),
    ],
)
def test_a_result_table_gives_the_list_and_the_background(
    enrich, differences, options, select_rows
):
    table = differences.probes
    expected = enrich(select_rows(table)["probe"], background=table["probe"])
    assert_same(expected, enrich(table, **options))


def test_tables_of_other_programs_give_the_same_list(enrich, differences, tmp_path):
    table = differences.probes
    limma = table.set_index("probe")[["log_fc", "p", "q"]]
    limma.columns = ["logFC", "P.Value", "adj.P.Val"]
    limma.to_csv(tmp_path / "top.txt", sep="\t", index_label=False)
    assert_same(enrich(table), enrich(tmp_path / "top.txt"))
    assert_same(enrich(table), enrich(table[["probe", "p"]]))


def test_a_table_cut_to_its_significant_rows_is_not_its_own_background(enrich, differences):
    subset = differences.probes.query("q < 0.05")
    assert_same(enrich(subset["probe"]), enrich(subset))


def test_a_table_of_genes_is_corrected_by_its_own_probe_counts(enrich, study, array):
    table = array.links.groupby("gene").size().rename("n_probes").reset_index()
    table["q"] = np.where(table["gene"].isin(study.truth["gene"]), 0.01, 0.9)
    expected = enrich(annotation=array.links[["probe", "gene"]])
    pd.testing.assert_frame_equal(enrich(table, annotation=None).terms, expected.terms)


def test_an_analysis_may_enrich_an_empty_list_or_a_full_one(study, array):
    sets, genes = load_gene_sets(study.gene_sets), array.links["gene"].unique()
    by_probe = build_probe_universe(array.probes.index, sets, array.links)
    by_gene = build_gene_universe(genes, sets, array.links)
    for enrichment in (
        enrich_probes(by_probe, by_probe.get_probe_mask([])),
        enrich_genes(by_gene, by_gene.get_gene_mask([], "the list")),
        enrich_genes(by_gene, by_gene.get_gene_mask(genes, "the list")),
    ):
        assert (enrichment.terms["p"] == 1).all()
        assert enrichment.themes.empty
        assert list(enrichment.get_tables("a/b")) == ["a/b_terms", "a/b_themes", "a/b_clusters"]
        assert build_enrichment_section(enrichment, "Title", "figure").blocks


MOUSE = ["Trp53", "Brca1", "Cdkn2a", "Myc"]
MOUSE_ARRAY = pd.DataFrame({"probe": [f"cg0000000{n}" for n in range(4)], "gene": MOUSE})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"items": []}, "no names"),
        ({"items": pd.DataFrame({"gene": ["A", "B"], "q": [0.5, 0.9]})}, "list is empty"),
        ({"items": pd.DataFrame({"gene": ["A", "B"], "p": [7.5, 0.9]})}, "not probabilities"),
        ({"items": ["cg00000029", "cg00000108"]}, "No probe .* is in the annotation"),
        ({"items": ["ENSG00000141510"]}, "No name .* `gene_info`"),
        ({"items": MOUSE}, "list .* another species"),
        ({"sets": {"set": MOUSE}}, "gene sets .* another species"),
        ({"items": ["cg00000001"], "annotation": MOUSE_ARRAY}, "another species"),
        ({"sets": {"set": ["YAL001C", "YAL002W", "YAL003W"]}}, "No gene of .* one species"),
        ({"sets": None}, "`sets`"),
        ({"annotation": None}, "`annotation`"),
        ({"background": ["cg00000029"]}, "No probe of the background"),
        ({"items": ["SIM00001"], "background": ["SIM00001"]}, "whole background|No gene of"),
        ({"items": ["SIM00001"], "annotation": None, "region": "Body"}, "`region` needs"),
        ({"region": "promotor"}, "Did you mean 'promoter'"),
        ({"test": "fisher"}, "no test 'fisher'"),
        ({"direction": "up"}, "`direction` needs"),
        ({"min_size": 900}, "No gene set has 900"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(enrich, options, cause):
    with pytest.raises(InputError, match=cause):
        enrich(**options)


def test_the_command_writes_tables_figures_and_a_report(run_command, files, write, tmp_path):
    markup_sets = write(
        "more.gmt", "=1+1 <script>alert(1)</script>\tna\tSIM00001\tSIM00002\tSIM00003\n"
    )
    out = tmp_path / "out"
    inputs = ("--sets", files["gene_sets"], markup_sets, "--annotation", files["manifest"])
    status, output = run_command("enrich", files["probes"], *inputs, "--out", out)
    assert status == 0
    assert "the best is simulated planted theme" in output
    terms = pd.read_csv(out / "terms.tsv", sep="\t")
    assert {"term", "name", "size", "overlap", "p", "q", "genes"} <= set(terms.columns)
    assert terms.loc[terms["library"] == "more", "term"].item().startswith("'=1+1")
    assert len(pd.read_csv(out / "clusters.tsv", sep="\t")) > 0
    assert {path.name for path in (out / "figures").iterdir()} == {"terms.svg", "bias.svg"}
    report = (out / "report.html").read_text(encoding="utf-8")
    assert "<script>alert" not in report
    assert terms["genes"][0].replace(";", ", ")[:100] in report


@pytest.mark.slow
@settings(max_examples=6)
@given(st.sampled_from([1, 2, 5, 300]), st.integers(0, 99), st.booleans())
def test_any_list_gets_a_report(enrich, study, tmp_path_factory, size, seed, is_planted):
    probes = study.truth["probe"] if is_planted else study.methylation.index.to_series()
    result = enrich(probes.sample(size, random_state=seed))
    report = result.save(tmp_path_factory.mktemp("report") / "out").read_text("utf-8")
    assert f"{len(result.genes):,} listed genes" in report


def test_a_list_of_one_gene_gets_a_report(enrich, study, tmp_path):
    result = enrich(study.gene_sets["gene"][:1], annotation=None)
    assert "None of the 78 terms is enriched" in result.save(tmp_path / "out").read_text("utf-8")


def test_the_command_refuses_an_empty_file_and_writes_nothing(run_command, files, write, tmp_path):
    empty, out = write("empty.txt", "\n"), tmp_path / "out"
    status, output = run_command("enrich", empty, "--sets", files["gene_sets"], "--out", out)
    assert status == 2
    assert "no names in empty.txt" in output
    assert not out.exists()


def test_bisulfite_sites_are_linked_by_gene_models(enrich, study, array):
    sites = array.probes["chrom"].astype(str) + ":" + array.probes["position"].astype(str)
    options = {"annotation": None, "gene_models": study.gene_models}
    query_sites = sites[study.truth["probe"]].tolist()
    assert (
        "planted" in enrich(query_sites, background=sites.tolist(), **options).themes["name"].item()
    )
    dotted = sites[study.truth["probe"]].str.replace(r":(\d+)", r".\1.\1", regex=True)
    assert_same(*(enrich(names, background=sites, **options) for names in (query_sites, dotted)))
    with pytest.raises(InputError, match="`background`"):
        enrich(query_sites, **options)


def test_a_signature_is_tested_against_the_ranking_beside_it(enrich, differences, tmp_path):
    ranking = differences.probes[["probe"]].assign(score=differences.probes["t"].abs())
    with create_output_directory(tmp_path / "out", "signature") as directory:
        write_table(ranking, directory / "ranking.tsv")
        write_table(ranking[["probe"]][:50], directory / "signature.tsv")
    probes = ranking["probe"]
    assert_same(enrich(probes[:50], background=probes), enrich(tmp_path / "out/signature.tsv"))
    assert_same(enrich(probes[:750], background=probes), enrich(tmp_path / "out/ranking.tsv"))
