"""`idat` and `qc`: speed beside mepylome, memory, and planted faults in real cohorts.

mepylome's dependencies have no build for every Python, so it runs in the interpreter that
MEPYLOME_PYTHON names.
"""

import gzip
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import methylens
from benchmarks.harness import (
    UnavailableError,
    get_real_data_directory,
    report_ratio,
    report_usage,
    run_command,
    run_program,
)
from methylens.io.idat.parser import read_idat
from methylens.simulation.idat import write_idat

MANIFEST = "raw/manifests/hm450_illumina_layout.csv.gz"
MASK = "raw/manifests/HM450.mask.202209.tsv.gz"
SMALL_COUNT, LARGE_COUNT = 4, 24
COHORTS = {
    "tcga_lusc_tumour_normal": "tissue",
    "tcga_coad_tumour_normal": "tissue",
    "tcga_lihc_locus_paired": "tissue",
    "tcga_brca_450k_paired": "pam50",
    "methped_brain_tumours": "class",
    "tcga_glioma_idhmut_gcimp": "class",
    "gse85212_medulloblastoma_paired": "subgroup",
    "gse40279_blood_age": "sex",
}
MEPYLOME = """
import os, sys, time
os.environ["HOME"] = os.environ["TMPDIR"] = sys.argv[1]
from pathlib import Path
from mepylome import Manifest, MethylData, RawData
manifest = Manifest(raw_path=Path(sys.argv[1], "manifest.csv"))
times = []
for path in sorted(Path(sys.argv[2]).glob("*_Grn.idat*")):
    started = time.process_time()
    MethylData(RawData(path, manifest=manifest), prep="noob").betas
    times.append(time.process_time() - started)
print(sorted(times)[len(times) // 2])
"""


def _link_arrays(directory: Path, sources: list[Path], count: int) -> Path:
    """Link `count` pairs to the green files in `sources`, in turn, and to their red files."""
    directory.mkdir()
    for index in range(count):
        green = sources[index % len(sources)]
        for path in (green, green.with_name(green.name.replace("_Grn", "_Red"))):
            (directory / f"array{index:04d}_{path.name.rpartition('_')[2]}").symlink_to(path)
    return directory


def _write_variants(directory: Path, count: int) -> list[Path]:
    """Write plain copies of the real 450K pair, each with its own noise."""
    rng, source = np.random.default_rng(0), get_real_data_directory() / "raw/idat"
    for channel in ("Grn", "Red"):
        file = read_idat(source / f"GSM2905400_{channel}.idat.gz")
        for index in range(count):
            means = file.means * (0.8 + 0.4 * rng.random(len(file.means), np.float32))
            write_idat(directory / f"{index}_{channel}.idat", file.addresses, means.clip(0, 65_535))
    return sorted(directory.glob("*_Grn.idat"))


def _measure_cpu_seconds(function: Callable[[], object]) -> float:
    started = time.process_time()
    function()
    return time.process_time() - started


def bench_per_array(directory: Path) -> None:
    """The CPU time that one more array adds to `process_idats`, with its checksums and its QC."""
    data, python = get_real_data_directory(), os.environ.get("MEPYLOME_PYTHON", sys.executable)
    if (
        run_program(python, "-c", "import importlib.util as u; print(u.find_spec('mepylome'))")
        == "None\n"
    ):
        raise UnavailableError("set MEPYLOME_PYTHON to an interpreter that has mepylome")
    (directory / "manifest.csv").write_bytes(gzip.decompress((data / MANIFEST).read_bytes()))
    for channel in ("Grn", "Red"):
        content = gzip.decompress((data / f"raw/idat/GSM2905400_{channel}.idat.gz").read_bytes())
        (directory / f"plain_{channel}.idat").write_bytes(content)
    sources = {
        "plain": directory / "plain_Grn.idat",
        "gzipped": data / "raw/idat/GSM2905400_Grn.idat.gz",
    }
    options = {"manifest": data / MANIFEST, "design_mask": data / MASK, "threads": 1}
    for name, source in sources.items():
        small, large = (
            _link_arrays(directory / f"{name}-{count}", [source], count)
            for count in (SMALL_COUNT, LARGE_COUNT)
        )
        _, small_seconds, large_seconds = (
            _measure_cpu_seconds(lambda path=path: methylens.process_idats(path, **options))
            for path in (small, small, large)
        )
        seconds = (large_seconds - small_seconds) / (LARGE_COUNT - SMALL_COUNT)
        peer_seconds = float(run_program(python, "-c", MEPYLOME, directory, large).split()[-1])
        report_ratio(f"One 450K array, {name}, CPU time", seconds, "mepylome", peer_seconds, 2)


def _run_idat(directory: Path, count: int, target: str) -> None:
    data = get_real_data_directory()
    arrays = _link_arrays(directory / "arrays", _write_variants(directory, 20), count)
    tables = ("--manifest", data / MANIFEST, "--design-mask", data / MASK)
    run_command("idat", arrays / "array0000_Grn.idat", *tables, "--out", directory / "warm-up")
    usage = run_command("idat", arrays, *tables, "--out", directory / "out")
    gigabytes = (directory / "out/betas.h5ad").stat().st_size / 1e9
    report_usage(f"idat, {count:,} 450K arrays", usage, f"{target}, {2 * gigabytes + 0.5:.2f} GB")


def bench_hundred_arrays(directory: Path) -> None:
    _run_idat(directory, 100, "15 s")
    options = ("--annotation", get_real_data_directory() / MANIFEST, "--out", directory / "qc")
    run_command("qc", directory / "warm-up/betas.h5ad", *options)
    usage = run_command("qc", directory / "out/betas.h5ad", *options)
    report_usage("qc, 485,577 probes x 100 samples", usage, "10 s")


def bench_thousand_arrays(directory: Path) -> None:
    _run_idat(directory, 1_000, "linear")


def bench_planted_faults(directory: Path) -> None:
    """Three swapped pairs, a duplicate and a noise array, planted ten times in each cohort."""
    for name, group in COHORTS.items():
        cohort = get_real_data_directory() / "cohorts" / name
        paths = (next(cohort.glob(f"{stem}.tsv*")) for stem in ("beta", "samples"))
        betas, sheet = (pd.read_csv(path, sep="\t", index_col=0) for path in paths)
        sheet = sheet.loc[sheet[group].notna() & sheet.index.isin(betas.columns), [group]]
        rates = pd.DataFrame(_measure_flag_rates(betas, sheet, seed) for seed in range(10)).mean()
        print(f"{name}: flagged", ", ".join(f"{key} {rate:.1%}" for key, rate in rates.items()))


def _measure_flag_rates(betas: pd.DataFrame, sheet: pd.DataFrame, seed: int) -> dict[str, float]:
    rng, (group,) = np.random.default_rng(seed), sheet.columns
    betas, labels = betas.copy(), sheet[group].copy()
    first, second = (
        rng.choice(labels.index[labels == label], 3, replace=False)
        for label in labels.value_counts().index[:2]
    )
    swapped = [*first, *second]
    labels[swapped] = labels[[*second, *first]].to_numpy()
    original, copy, noise = rng.choice(labels.index.difference(swapped), 3, replace=False)
    betas[copy] = (betas[original] + rng.normal(0, 0.02, len(betas))).clip(0, 1)
    labels[copy], betas[noise] = labels[original], rng.random(len(betas))
    flags = methylens.check_sample_quality(betas, samples=labels.to_frame(), group=group).flags
    is_flagged = pd.Series(labels.index.isin(flags["sample"]), labels.index)
    permuted = labels.set_axis(rng.permutation(labels.index)).to_frame()
    null_flags = methylens.check_sample_quality(betas, samples=permuted, group=group).flags
    return {
        "swapped": is_flagged[swapped].mean(),
        "duplicate": is_flagged[[original, copy]].mean(),
        "noise": float(is_flagged[noise]),
        "others": is_flagged.drop([*swapped, original, copy, noise]).mean(),
        "group mismatch under permuted labels": (null_flags["flag"] == "group_mismatch").sum()
        / len(labels),
    }
