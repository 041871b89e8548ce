"""Reading manifests for the first time and again, and deriving annotation from gene models."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

from benchmarks.harness import get_real_data_directory, measure_seconds, report_usage, run_python
from methylens.annotation.probes import load_annotation

RELOAD_SECONDS = 0.5
LOAD = "import sys; from methylens.annotation.probes import load_annotation as f; f(sys.argv[1])"


@contextmanager
def _use_empty_cache(directory: Path) -> Iterator[None]:
    with mock.patch.dict(os.environ, METHYLENS_CACHE=str(directory / f"cache-{time.time_ns()}")):
        yield


def _time_manifest(name: str, path: Path, directory: Path) -> None:
    with _use_empty_cache(directory):
        report_usage(f"{name}, first read, with start-up", run_python("-c", LOAD, path))
        seconds = measure_seconds(lambda: load_annotation(path))
    verdict = "met" if seconds < RELOAD_SECONDS else "MISSED"
    print(f"{name}, reload: {seconds:.2f} s (target {RELOAD_SECONDS}, {verdict})", flush=True)


def bench_450k(directory: Path) -> None:
    """The real probes and genes; then padded with sequence columns to the size of Illumina's."""
    manifest = get_real_data_directory() / "annotation/hm450_manifest.csv.gz"
    _time_manifest("450K manifest", manifest, directory)
    table = pl.read_csv(manifest, skip_rows=7, n_rows=485_577, infer_schema=False)
    padding = {
        f"sequence {index}": pl.lit("ACGT" * 3) + pl.col("MAPINFO").str.tail(2)
        for index in range(21)
    }
    table.with_columns(**padding).write_csv(wide := directory / "wide.csv")
    _time_manifest(
        f"450K manifest of 33 columns, {wide.stat().st_size / 1e6:.0f} MB",
        wide,
        directory,
    )


def bench_epic(directory: Path) -> None:
    """The 450K rows repeated to EPIC's count, with 52 columns as long as those of its manifest."""
    manifest = get_real_data_directory() / "annotation/hm450_manifest.csv.gz"
    table = pl.read_csv(manifest, skip_rows=7, n_rows=485_577, infer_schema=False)
    name = pl.format("cg{}", pl.int_range(pl.len()) + 10**7)
    padding = {f"sequence {index}": pl.lit("ACGT" * 15) + name for index in range(4)}
    padding |= {f"field {index}": name.str.tail(7) for index in range(35)}
    accessions = pl.col("UCSC_RefGene_Name").str.replace_all("([^;]+)", "NM_${1}")
    table = pl.concat([table, table]).head(865_918).lazy()
    table = table.with_columns(IlmnID=name, Name=name, UCSC_RefGene_Accession=accessions, **padding)
    table.sink_csv(path := directory / "epic.csv")
    _time_manifest(f"EPIC manifest, {path.stat().st_size / 1e6:.0f} MB", path, directory)


def bench_epic_v2(directory: Path) -> None:
    """Simulated in the Zhou lab's layout, with six transcripts a probe."""
    rng, count = np.random.default_rng(0), 937_055
    probe = rng.permutation(np.repeat(np.arange(count), rng.geometric(1 / 6, count)))
    links = pl.DataFrame({"probe": probe, "distToTSS": rng.integers(-1500, 90_000, len(probe))})
    gene = pl.col("probe") * 7919 % 40_000
    transcript = 100_000 + 50 * gene + pl.int_range(pl.len()).over("probe")
    table = (
        links.with_columns(
            geneNames=pl.format("GENE{}", gene),
            transcriptTypes=pl.lit("protein_coding"),
            transcriptIDs=pl.format("ENST0000{}.1", transcript),
        )
        .group_by("probe", maintain_order=True)
        .agg(pl.all().cast(pl.String))
        .select(
            pl.exclude("probe").list.join(";"),
            CpG_chrm=pl.format("chr{}", pl.col("probe") % 22 + 1),
            CpG_beg=40 * pl.col("probe"),
            probeID=pl.format("cg{}_TC21", pl.col("probe") + 10**7),
        )
    )
    table.write_csv(path := directory / "EPICv2.hg38.tsv.gz", separator="\t", compression="gzip")
    _time_manifest(f"EPICv2 manifest with {len(probe):,} links", path, directory)


def bench_derived(directory: Path) -> None:
    """Links from positions and refGene, beside Illumina's own for the genes that both name."""
    manifest = load_annotation(get_real_data_directory() / "annotation/hm450_manifest.csv.gz")
    positions, models = (
        manifest.probes.reset_index(),
        get_real_data_directory() / "genome/hg19_refFlat.txt.gz",
    )
    seconds = measure_seconds(lambda: load_annotation(positions, gene_models=models), repeats=2)
    derived = load_annotation(positions, gene_models=models).links
    illumina_links = manifest.links[manifest.links["gene"].isin(derived["gene"])]
    print(f"Deriving annotation for 485,577 probes: {seconds:.1f} s")
    for columns in (["probe", "gene"], ["probe", "gene", "region"]):
        stated = illumina_links[columns].drop_duplicates()
        fraction = len(stated.merge(derived[columns].drop_duplicates())) / len(stated)
        print(f"Illumina's links by {', '.join(columns)} that are derived too: {fraction:.1%}")
