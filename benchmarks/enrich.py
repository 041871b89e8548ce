"""Enrichment on the whole 450K array and all of GO: false and planted terms, and speed."""

import contextlib
import gzip
import io
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import methylens
from benchmarks.harness import (
    UnavailableError,
    get_real_data_directory,
    measure_seconds,
    report_ratio,
    report_usage,
    run_command,
    run_program,
)
from methylens.annotation.gene_sets import GeneSets, load_gene_sets
from methylens.annotation.genes import load_gene_names
from methylens.annotation.intervals import encode_positions
from methylens.annotation.probes import ProbeAnnotation, load_annotation
from methylens.enrichment.overrepresentation import (
    EnrichmentTestConfig,
    enrich_genes,
    enrich_probes,
)
from methylens.enrichment.universe import Universe, build_probe_universe

RUNS, NULL_LISTS = 40, 20
FILES = {
    "sets": "genesets/human.gaf.gz",
    "ontology": "genesets/go-basic.obo.gz",
    "gene-info": "genesets/Homo_sapiens.gene_info.gz",
    "annotation": "annotation/hm450_manifest.csv.gz",
}
BIASED_URN = (
    "d <- read.table('cases'); cat(sprintf('%.15e', mapply(function(x, m, total, n, w) "
    "sum(BiasedUrn::dWNCHypergeo(x:min(m, n, x + 400), m, total - m, n, w, precision=1e-100)), "
    "d$V1, d$V2, d$V3, d$V4, d$V5)))"
)


def _get_path(option: str) -> Path:
    return get_real_data_directory() / FILES[option]


@cache
def _load_inputs() -> tuple[GeneSets, ProbeAnnotation]:
    names = load_gene_names(_get_path("gene-info"))
    go = load_gene_sets(_get_path("sets"), ontology=_get_path("ontology"), names=names)
    return go, load_annotation(_get_path("annotation"))


def _draw_probes(size: int, seed: int) -> pd.Index:
    probes = _load_inputs()[1].probes.index
    return probes[np.random.default_rng([size, seed]).choice(len(probes), size, replace=False)]


@cache
def _build_universe() -> Universe:
    go, array = _load_inputs()
    return build_probe_universe(None, go, array.links, array.get_gene_positions())


@cache
def _sort_probes() -> pd.DataFrame:
    probes = _load_inputs()[1].probes.dropna(subset="position")
    return probes.assign(coordinate=encode_positions(probes)).sort_values("coordinate")


def _draw_runs(count: int, length: int, fraction: float, seed: int) -> pd.Index:
    """`fraction` of the probes in `count` random runs of `length` neighbours."""
    probes, rng = _sort_probes().index, np.random.default_rng([count, length, seed])
    rows = (rng.integers(0, len(probes) - length, (count, 1)) + np.arange(length)).ravel()
    return probes[rows[rng.random(len(rows)) < fraction]]


def bench_neighbours(directory: Path) -> None:
    universe = _build_universe()
    without_positions = replace(universe, coordinates=None)
    for count, length, fraction in ((50, 100, 1), (50, 200, 0.1), (10, 1000, 1), (500, 20, 1)):
        false_lists = np.zeros(3, int)
        for seed in range(NULL_LISTS):
            probe_mask = universe.get_probe_mask(_draw_runs(count, length, fraction, seed))
            by_probes = enrich_probes(universe, probe_mask)
            by_genes = enrich_genes(universe, universe.genes.isin(by_probes.genes["gene"]))
            results = (by_probes, by_genes, enrich_probes(without_positions, probe_mask))
            false_lists += [not result.significant.empty for result in results]
        print(
            f"{fraction:.0%} of {count} runs of {length} probes, lists of {NULL_LISTS} with a "
            f"term at q < 0.05 (target 5%): {false_lists[0]}; as genes {false_lists[1]}; counting "
            f"neighbours separately {false_lists[2]}",
            flush=True,
        )


def bench_regions(directory: Path) -> None:
    """BED files of 1,000 random clusters of probes, then with 30 on the genes of one term."""
    (go, array), probes, universe = _load_inputs(), _sort_probes(), _build_universe()
    clusters = (probes["coordinate"].diff() > 500).cumsum()
    regions = probes.groupby(clusters).agg(
        chrom=("chrom", "first"),
        start=("position", "min"),
        end=("position", "max"),
        count=("position", "size"),
    )
    regions = regions[regions["count"] > 1].assign(start=lambda table: table["start"] - 1)
    rng, run = np.random.default_rng(0), partial(methylens.enrich, sets=go, annotation=array)
    for weights in (None, "count"):
        draw = partial(regions.sample, 1000, weights=weights, replace=True, random_state=rng)
        false_lists = sum(not run(draw()).themes.empty for _ in range(NULL_LISTS))
        print(
            f"Random regions drawn {'by size' if weights else 'uniformly'}, lists of {NULL_LISTS} "
            f"with a term at q < 0.05 (target 5%): {false_lists}",
            flush=True,
        )
    links = array.links.assign(cluster=array.links["probe"].map(clusters))
    links = links[links["cluster"].isin(regions.index)].sample(frac=1, random_state=rng)
    cluster_by_gene = links.drop_duplicates("gene").set_index("gene")["cluster"]
    sizes, recovered_count = np.diff(universe.membership.indptr), 0
    for row in rng.choice(np.flatnonzero((sizes >= 50) & (sizes <= 300)), NULL_LISTS):
        genes = universe.genes[universe.membership[[row]].indices]
        planted = rng.permutation(cluster_by_gene.reindex(genes).dropna())[:30]
        terms = run(pd.concat([draw(), regions.loc[planted]])).enrichment.significant
        recovered_count += go.terms["term"][row] in terms["term"].tolist()
    print(f"Planted term at q < 0.05: {recovered_count} of {NULL_LISTS} lists of regions")


def bench_calibration(directory: Path) -> None:
    universe = _build_universe()
    for size in (750, 5000):
        rows = []
        for seed in range(RUNS):
            probe_mask = universe.get_probe_mask(_draw_probes(size, seed))
            enrichment = enrich_probes(universe, probe_mask)
            by_genes = enrich_genes(universe, universe.genes.isin(enrichment.genes["gene"]))
            plain = enrich_probes(universe, probe_mask, EnrichmentTestConfig("hypergeometric"))
            counts = [len(result.significant) for result in (enrichment, by_genes, plain)]
            rows.append([*counts, (enrichment.terms["p"] < 0.05).mean()])
        probes, genes, plain, small = np.transpose(rows)
        print(
            f"{size:,} random probes, runs of {RUNS} with a term at q < 0.05 (target at most 5): "
            f"{np.count_nonzero(probes)}, and {np.count_nonzero(genes)} as a list of their genes; "
            f"{small.mean():.1%} of p under 0.05. Plain test: {np.count_nonzero(plain)} runs, "
            f"with {plain.min():.0f} to {plain.max():.0f} terms"
        )


def bench_planted_terms(directory: Path) -> None:
    """Each list is 720 random probes and one on each of 30 genes of a random GO term."""
    go, universe, rng = _load_inputs()[0], _build_universe(), np.random.default_rng(0)
    sizes, by_gene = np.diff(universe.membership.indptr), universe.link_weights.T.tocsr()
    terms = rng.choice(np.flatnonzero((sizes >= 50) & (sizes <= 300)), RUNS, replace=False)
    for test in ("wallenius", "hypergeometric"):
        rng, first, in_theme = np.random.default_rng(1), 0, 0
        for seed, row in enumerate(terms):
            probe_mask = universe.get_probe_mask(_draw_probes(720, seed)).copy()
            for gene in rng.choice(universe.membership[[row]].indices, 30, replace=False):
                probe_mask[rng.choice(by_gene[[gene]].indices)] = True
            enrichment = enrich_probes(universe, probe_mask, EnrichmentTestConfig(test)).significant
            planted = enrichment[enrichment["term"] == go.terms["term"][row]]
            first += 0 in planted.index
            in_theme += (planted["theme"] == 1).sum()
        print(
            f"Planted term of 50 to 300 genes, {test}: first in {first} of {RUNS} lists, and in "
            f"the first theme in {in_theme}"
        )


def bench_tails(directory: Path) -> None:
    """The p-values of terms.tsv beside SciPy's, and beside BiasedUrn's where counts are whole."""
    from scipy.stats import hypergeom

    go, array = _load_inputs()
    run = partial(methylens.enrich, _draw_probes(5000, 0), go, annotation=array)
    plain = run(test="hypergeometric")
    terms, total = plain.terms, plain.enrichment.background_size
    expected = hypergeom.sf(terms["overlap"] - 1, total, terms["size"], len(plain.genes))
    error = np.abs(terms["p"] / expected - 1).max()
    print(f"Plain test, {len(terms):,} terms: within {error:.1e} of SciPy (target 1e-6)")

    # Without positions no run is discounted, so the table holds the distribution's parameters.
    corrected = run(annotation=array.links[["probe", "gene"]])
    terms = corrected.terms.query("counted > 0 and counted % 1 == 0").iloc[::10]
    cases = terms.assign(total=total, drawn=np.ceil(corrected.genes["counted"].sum()))
    np.savetxt(directory / "cases", cases[["counted", "size", "total", "drawn", "odds"]])
    expected = np.array(run_program("Rscript", "-e", BIASED_URN, cwd=directory).split(), float)
    error = np.abs(terms["p"] / expected - 1).max()
    print(f"Corrected test, {len(terms):,} terms: within {error:.1e} of BiasedUrn (target 1e-6)")


def bench_loaded(directory: Path) -> None:
    go, array = _load_inputs()
    for size in (750, 5000, 50_000):
        seconds = measure_seconds(
            partial(methylens.enrich, _draw_probes(size, 0), go, annotation=array)
        )
        print(f"{size:,} probes against all of GO, once loaded: {seconds:.2f} s (target 1 s)")


def bench_command(directory: Path) -> None:
    (directory / "list.txt").write_text("\n".join(_draw_probes(5000, 0)))
    options = [word for option in FILES for word in (f"--{option}", _get_path(option))]
    run = partial(
        run_command,
        "enrich",
        directory / "list.txt",
        *options,
        "--out",
        directory / "out",
    )
    run()
    report_usage("enrich, 5,000 probes against all of GO, warm caches", run(), "5 s")


def bench_small_command(directory: Path) -> None:
    files = methylens.simulate("enrich").save(directory / "inputs")
    inputs = (files["probes"], "--sets", files["gene_sets"], "--annotation", files["manifest"])
    for options, target in (((), "2.5 s"), (("--no-report",), "1.5 s")):
        run = partial(run_command, "enrich", *inputs, *options, "--out", directory / "out")
        usage = min((run() for _ in range(3)), key=lambda usage: usage.seconds)
        report_usage(" ".join(["enrich, the demo's list", *options]), usage, target)


def bench_peers(directory: Path) -> None:
    """The plain test of one gene list, with the same propagated sets loaded beforehand for all.

    Our time includes matching names, themes and gene clusters, which the peers do not make.
    """
    try:
        import gseapy
        from goatools.go_enrichment import GOEnrichmentStudy
        from goatools.obo_parser import GODag
    except ImportError as error:
        raise UnavailableError("goatools and GSEApy are not installed") from error

    go, _ = _load_inputs()
    rows, columns = go.membership.nonzero()
    pairs = pd.DataFrame({"term": go.terms["term"].to_numpy()[rows], "gene": go.genes[columns]})
    by_term = pairs.groupby("term")["gene"].agg(list).to_dict()
    by_gene = pairs.groupby("gene")["term"].agg(set).to_dict()
    (directory / "go.obo").write_bytes(gzip.decompress(_get_path("ontology").read_bytes()))
    background = list(go.genes)
    with contextlib.redirect_stdout(io.StringIO()):
        graph = GODag(str(directory / "go.obo"), prt=None)
        study = GOEnrichmentStudy(
            background, by_gene, graph, propagate_counts=False, methods=["fdr_bh"]
        )
    for size in (500, 3000):
        genes = np.random.default_rng(0).choice(background, size, replace=False).tolist()
        options = {"background": background, "test": "hypergeometric", "min_size": 1, "threads": 1}
        methylens_seconds = measure_seconds(partial(methylens.enrich, genes, go, **options))
        for name, peer in {
            "goatools": partial(study.run_study, genes, prt=None),
            "GSEApy": partial(gseapy.enrich, genes, by_term, background=background, no_plot=True),
        }.items():
            seconds = measure_seconds(peer, repeats=2, warm=False)
            report_ratio(
                f"{size:,} genes against {len(by_term):,} GO terms",
                methylens_seconds,
                name,
                seconds,
                2,
            )
