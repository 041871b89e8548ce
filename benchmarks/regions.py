"""`regions`: calibration, recall, agreement with four peers' frozen regions, and speed."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import methylens
from benchmarks.harness import (
    get_real_data_directory,
    measure_seconds,
    report_usage,
    run_command,
)
from methylens.preprocess.m_values import to_betas, to_m_values
from methylens.simulation.regions import add_regions

STATUS = {"group": "status", "contrast": ("case", "control")}
PEERS = ("dmrcate", "dmrff", "combp", "bumphunter")


def bench_permuted_labels(directory: Path, run_count: int = 100) -> None:
    betas, probes, sheet = _load_cohort("gse59685_cortex_chr22")
    designs = {
        "10 against 10": (20, STATUS),
        "covariates": (20, STATUS | {"covariate": ["age", "sex", "slide"]}),
        "10 pairs": (20, STATUS | {"pair": "pair"}),
        "4 against 4": (8, STATUS),
        "3 against 3": (6, STATUS),
        "continuous": (20, {"continuous": "score"}),
        "F test, 4 groups": (20, {"group": "site"}),
    }
    for name, (sample_count, options) in designs.items():
        positive_count = 0
        for seed in range(run_count):
            samples = sheet.sample(sample_count, random_state=seed)
            index = np.arange(sample_count)
            status = np.where(index % 2, "case", "control")
            samples = samples.assign(status=status, pair=index // 2, site=index % 4, score=index**2)
            result = methylens.find_regions(
                betas, samples=samples, annotation=probes, seed=seed, **options
            )
            positive_count += sum(result.n_changed) > 0
        print(f"{name}: a region in {positive_count} of {run_count} runs", flush=True)


def bench_recall(directory: Path) -> None:
    """50 regions added to a real cohort with permuted labels, 10 against 10."""
    betas, probes, sheet = _load_cohort("gse59685_cortex_chr22")
    positions = probes["position"].to_numpy()
    cases = [(0.5, (4, 10), 60), (0.25, (4, 10), 15), (1, (4, 10), 15)]
    for effect, lengths, run_count in [*cases, (0.5, (2, 3), 15), (0.5, (11, 20), 15)]:
        scores = []
        for seed in range(run_count):
            rng, m_values = np.random.default_rng(seed), to_m_values(betas.to_numpy())
            is_case = rng.permutation(20) < 10
            truth = add_regions(
                m_values, probes, is_case, rng, count=50, effect=effect, lengths=lengths
            )
            regions = methylens.find_regions(
                pd.DataFrame(to_betas(m_values), betas.index, betas.columns),
                samples=sheet.loc[betas.columns].assign(
                    status=np.where(is_case, "case", "control")
                ),
                annotation=probes,
                **STATUS,
            ).regions.query("significant")
            overlaps = _find_overlaps(regions, truth)
            is_recalled = overlaps.any(axis=0)
            best = regions.iloc[overlaps.argmax(axis=0)[is_recalled]] if len(regions) else regions
            actual, expected = (t[["start", "end"]].to_numpy() for t in (best, truth[is_recalled]))
            probe_errors = np.searchsorted(positions, actual) - np.searchsorted(positions, expected)
            errors = np.abs(probe_errors).mean(), np.abs(actual - expected).mean()
            false_fraction = (~overlaps.any(axis=1)).sum() / max(len(regions), 1)
            scores.append((is_recalled.mean(), false_fraction, *errors))
        recall, false_fraction, probe_error, base_error = np.nanmean(scores, axis=0)
        print(
            f"M shift {effect}, {lengths[0]} to {lengths[1]} probes, {run_count} runs: recall "
            f"{recall:.3f}, false {false_fraction:.1%}, mean boundary error {probe_error:.2f} "
            f"probes ({base_error:.0f} bases)",
            flush=True,
        )


def bench_peer_overlap(directory: Path) -> None:
    """The peers were run unpaired, so no patient column is given."""
    for cohort, group, contrast in (
        ("adipose_brainstem_chr17_chr18", "tissue", ("brainstem", "adipose")),
        ("tcga_gbm_lgg_chr9_paired", "study", ("GBM", "LGG")),
    ):
        betas, probes, sheet = _load_cohort(cohort)
        result = methylens.find_regions(
            betas, samples=sheet, annotation=probes, group=group, contrast=contrast
        )
        candidates, regions = result.regions, result.regions.query("significant")
        print(f"{cohort}: {result.summary()[0]}; {len(regions):,} significant")
        is_supported = np.zeros(len(regions), bool)
        for peer in PEERS:
            path = get_real_data_directory() / "cohorts" / cohort / f"regions_{peer}.tsv.gz"
            reference = pd.read_csv(path, sep="\t").rename(columns={"chr": "chrom"})
            reference = reference.query("fwerArea < 0.05") if peer == "bumphunter" else reference
            overlaps = _find_overlaps(regions, reference)
            is_supported |= overlaps.any(axis=1)
            is_missed = ~overlaps.any(axis=0)
            candidate_overlaps = _find_overlaps(candidates, reference[is_missed])
            best_q = np.where(candidate_overlaps, candidates[["q"]], np.inf).min(axis=0)
            print(
                f"  {peer}: {1 - is_missed.mean():.0%} of its {len(reference):,} recovered; it has "
                f"{overlaps.any(axis=1).mean():.0%} of ours. Of {is_missed.sum()} missed, "
                f"{np.isinf(best_q).sum()} overlap no candidate and {(best_q < 0.2).sum()} have "
                "q < 0.2"
            )
        unique = regions[~is_supported]
        print(
            f"  {len(unique):,} of ours are in no list: median q {unique['q'].median():.3f}, "
            f"median |delta_beta| {unique['delta_beta'].abs().median():.3f} (others: "
            f"{regions['delta_beta'][is_supported].abs().median():.3f})"
        )


def bench_small(directory: Path) -> None:
    """Stated baselines, after limma: dmrff 0.83 s and DMRcate 0.13 s."""
    betas, probes, sheet = _load_cohort("gse59685_cortex_chr22")
    sheet["status"] = ["case", "control"] * 10
    call = partial(methylens.find_regions, betas, samples=sheet, annotation=probes, **STATUS)
    print(f"8,552 x 20, from DataFrames: {measure_seconds(call, repeats=10):.3f} s (target 0.06)")
    call = partial(call, annotation=methylens.load_annotation(probes))
    print(f"With a loaded annotation: {measure_seconds(call, repeats=10):.3f} s")


def bench_whole_array(directory: Path) -> None:
    study = methylens.simulate("regions", probes=485_577, samples=100, regions=1_000)
    study.methylation.to_parquet(directory / "betas.parquet")
    study.samples.to_csv(directory / "samples.csv")
    study.annotation.to_csv(directory / "manifest.csv", index=False)
    usage = run_command(
        *("regions", directory / "betas.parquet", "--samples", directory / "samples.csv"),
        *("--group", "status", "--contrast", "case", "control"),
        *("--annotation", directory / "manifest.csv", "--out", directory / "out"),
    )
    report_usage("regions, 485,577 x 100", usage, "10 s, 2 GB")


def bench_scaling(directory: Path) -> None:
    """Sequenced sites, 100 bases apart on average, through Python."""
    rng = np.random.default_rng(0)
    for site_count, sample_count in (
        (2_000, 20),
        (100_000, 100),
        (100_000, 1_000),
        (500_000, 20),
        (5_000_000, 20),
    ):
        positions = pd.Series(np.cumsum(rng.geometric(0.01, site_count) + 1))
        values = rng.random((site_count, sample_count), np.float32)
        betas = pd.DataFrame(values, "chr1:" + positions.astype(str), copy=False).add_prefix("s")
        sheet = pd.DataFrame({"status": ["case", "control"] * (sample_count // 2)}, betas.columns)
        started = time.perf_counter()
        methylens.find_regions(betas, samples=sheet, **STATUS)
        print(
            f"{site_count:,} x {sample_count:,}: {time.perf_counter() - started:.2f} s", flush=True
        )


def _load_cohort(name: str) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    betas, probes, sheet = (
        pd.read_csv(get_real_data_directory() / "cohorts" / name / file, sep="\t", index_col=0)
        for file in ("beta.tsv.gz", "probes.tsv.gz", "samples.tsv.gz")
    )
    return betas, probes.rename(columns={"chromosome": "chrom"}).reset_index(), sheet


def _find_overlaps(first: pd.DataFrame, second: pd.DataFrame) -> np.ndarray:
    """Rows of `first` x rows of `second`."""
    chrom, start, end = (first[[name]].to_numpy() for name in ("chrom", "start", "end"))
    is_near = (start <= second["end"].to_numpy()) & (end >= second["start"].to_numpy())
    return is_near & (chrom == second["chrom"].to_numpy())
