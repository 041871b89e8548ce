"""The whole product: start-up, the demo, Dask, Ctrl-C, and every command on unusual shapes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import methylens
from benchmarks.harness import measure_seconds, report_usage, run_command
from methylens.cli.demo import STEPS
from tests.clusters import start_cluster

PAPER_ARRAY, EPIC_V2 = 485_577, 930_000
SHAPES = {
    "probes": {
        "small": {},
        "usual": {"genes": 21_000, "probes": PAPER_ARRAY, "samples": 100},
        "ten times": {"genes": 21_000, "probes": PAPER_ARRAY, "samples": 1_000},
        "EPICv2, 10% missing": {"genes": 25_000, "probes": EPIC_V2, "samples": 100, "missing": 0.1},
        "1,000 probes a gene": {"genes": 20, "probes_per_gene": 1_000, "samples": 100},
    },
    "signature": {
        "small": {},
        "usual": {"probes": PAPER_ARRAY, "samples": 100},
        "ten times": {"probes": PAPER_ARRAY, "samples": 1_000},
        "EPICv2, 10% missing": {"probes": EPIC_V2, "samples": 100, "missing": 0.1},
        "30 classes": {"probes": 40_000, "samples": 1_000, "classes": 30},
    },
    "regulation": {
        "small": {},
        "usual": {"genes": 2_000, "samples": 100},
        "ten times, 10% missing": {"genes": 20_000, "samples": 100, "missing": 0.1},
    },
    "function": {
        "small": {},
        "usual": {"genes": 20_000, "samples": 100},
        "ten times, 10% missing": {"genes": 20_000, "samples": 1_000, "missing": 0.1},
    },
    "regions": {
        "small": {},
        "usual": {"probes": PAPER_ARRAY, "samples": 100},
        "ten times": {"probes": PAPER_ARRAY, "samples": 1_000},
    },
    "deconvolve": {
        "small": {},
        "usual": {"probes": PAPER_ARRAY, "samples": 100},
        "ten times": {"probes": PAPER_ARRAY, "samples": 1_000},
    },
    "enrich": {
        "small": {},
        "usual": {"genes": 20_000, "listed": 5_000},
        "ten times": {"genes": 20_000, "listed": 50_000},
    },
}


def bench_help(directory: Path) -> None:
    for arguments in (["--help"], ["probes", "--help"]):
        seconds = measure_seconds(lambda arguments=arguments: run_command(*arguments), repeats=5)
        print(f"methylens {' '.join(arguments)}: {seconds:.2f} s")


def bench_demo(directory: Path) -> None:
    with mock.patch.dict(os.environ, METHYLENS_CACHE=str(directory / "cache")):
        for work, target in (("first run", "90 s"), ("warm", "30 s")):
            report_usage(f"demo, {work}", run_command("demo", "--out", directory / "demo"), target)


def _build_probes_command(directory: Path, genes: int) -> list[object]:
    files = methylens.simulate("probes", genes=genes, samples=100).save(directory / f"in{genes}")
    inputs = [files["methylation"], files["expression"], "--annotation", files["manifest"]]
    return ["probes", *inputs, "--method", "sfs-1nn,sfs-tree", "--out", directory / "out"]


def bench_dask(directory: Path) -> None:
    """Worker processes of one thread each, on loopback, beside the same number of threads."""
    small, large = _build_probes_command(directory, 100), _build_probes_command(directory, 4_000)
    times = {}
    for count in (1, 2):
        with (
            start_cluster(directory, count) as cluster,
            mock.patch.dict(os.environ, METHYLENS_SCRATCH=str(directory)),
        ):
            run_command(*small, "--scheduler", cluster.address)
            times["workers", count] = run_command(*large, "--scheduler", cluster.address).seconds
        times["threads", count] = run_command(*large, "--threads", count).seconds
    for kind in ("workers", "threads"):
        one, two = times[kind, 1], times[kind, 2]
        print(f"4,000 genes, 1 and 2 {kind}: {one:.1f} s, {two:.1f} s, {one / two:.2f}x")


def bench_interrupt(directory: Path) -> None:
    command = [
        sys.executable,
        "-m",
        "methylens",
        *map(str, _build_probes_command(directory, 10_000)),
    ]
    delays = []
    for wait in (1, 2, 4, 8):
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            time.sleep(wait)
            process.send_signal(signal.SIGINT)
            sent = time.perf_counter()
            process.wait()
        delays.append(time.perf_counter() - sent)
    print(f"Ctrl-C at four moments of a run: stopped within {max(delays):.2f} s (target 2)")


def _measure_shapes(study: str, directory: Path) -> None:
    """The demo's commands, with default methods. run.json records the Python call's time."""
    for shape, size in SHAPES[study].items():
        study_directory = directory / "study"
        options = {"subtypes": 3, **size} if study == "probes" else size
        methylens.simulate(study, **options).save(study_directory / "inputs" / study)
        for step in (step for step in STEPS if step.study == study):
            arguments = [
                word.removesuffix(",sfs-1nn") for word in step.build_arguments(study_directory)
            ]
            if size and "--window" in arguments:
                del arguments[arguments.index("--window") : arguments.index("--window") + 2]
            if size.get("classes", 0) > 9:
                arguments = [word.replace("subtype ", "subtype 0") for word in arguments]
            usage = run_command(*arguments, "--out", study_directory / step.name)
            call = json.loads((study_directory / step.name / "run.json").read_text())["seconds"]
            report_usage(f"{step.name}, {shape}: call {call:.1f} s; command", usage)
        shutil.rmtree(study_directory)


def bench_shapes_probes(directory: Path) -> None:
    _measure_shapes("probes", directory)


def bench_shapes_signature(directory: Path) -> None:
    _measure_shapes("signature", directory)


def bench_shapes_regulation(directory: Path) -> None:
    _measure_shapes("regulation", directory)


def bench_shapes_function(directory: Path) -> None:
    _measure_shapes("function", directory)


def bench_shapes_regions(directory: Path) -> None:
    _measure_shapes("regions", directory)


def bench_shapes_deconvolve(directory: Path) -> None:
    _measure_shapes("deconvolve", directory)


def bench_shapes_enrich(directory: Path) -> None:
    _measure_shapes("enrich", directory)
