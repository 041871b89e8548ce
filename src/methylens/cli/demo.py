"""`methylens demo`: simulate a study for each analysis, and run its commands."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from methylens.cli.options import declare_options
from methylens.config.base import Config
from methylens.config.shared import RunConfig


@dataclass(frozen=True)
class Step:
    """One command. IN/ is the directory of the simulated `study`, and OUT/ the demo's."""

    name: str
    study: str
    command_line: str

    def build_arguments(self, directory: Path) -> list[str]:
        prefixes = {"IN/": directory / "inputs" / self.study, "OUT/": directory}
        return [self.name] + [
            re.sub("IN/|OUT/", lambda match: f"{prefixes[match[0]]}{os.sep}", token)
            for token in shlex.split(self.command_line)
        ]


STUDY_OPTIONS: dict[str, dict[str, Any]] = {
    "probes": {
        "samples": 100,
        "subtypes": 3,
        "subtype_effect": 0.6,
        "purity": True,
        "silenced": 12,
        "silenced_fraction": 0.08,
        "enhancers": 20,
    }
}
"""The options of `simulate` that differ from its defaults."""

STEPS = (
    Step(
        "idat",
        "idat",
        "IN/idat --samples IN/samples.csv --group tissue --patient patient "
        "--manifest IN/manifest.csv --design-mask IN/design_mask.txt",
    ),
    Step("qc", "idat", "OUT/idat/betas.h5ad --group tissue --annotation IN/manifest.csv"),
    Step(
        "probes",
        "probes",
        "IN/methylation.tsv.gz IN/expression.tsv --annotation IN/manifest.csv "
        "--gene-models IN/genes.refFlat --samples IN/samples.csv --plot-color subtype "
        "--window 25000 --method linear,sfs-1nn --sets IN/gene_sets.gmt",
    ),
    Step(
        "states",
        "probes",
        "IN/methylation.tsv.gz --expression IN/expression.tsv --annotation IN/manifest.csv",
    ),
    Step("deconvolve", "deconvolve", "IN/methylation.tsv.gz --reference IN/reference.tsv"),
    Step("collapse", "probes", "IN/methylation.tsv.gz --selection OUT/probes"),
    Step(
        "signature",
        "signature",
        "IN/methylation.tsv.gz --samples IN/samples.csv --label subtype "
        "--annotation IN/manifest.csv --sets IN/gene_sets.gmt "
        "--test IN/new_methylation.tsv.gz --test-samples IN/new_samples.csv",
    ),
    Step("predict", "signature", "OUT/signature/model IN/new_methylation.tsv.gz"),
    Step(
        "differential",
        "signature",
        "IN/methylation.tsv.gz --samples IN/samples.csv --group subtype "
        "--contrast 'subtype 1' 'subtype 2' --annotation IN/manifest.csv",
    ),
    Step(
        "regions",
        "regions",
        "IN/methylation.tsv.gz --samples IN/samples.csv --group status --contrast case control "
        "--annotation IN/manifest.csv --gene-models IN/genes.refFlat",
    ),
    Step("enrich", "enrich", "IN/probes.txt --sets IN/gene_sets.gmt --annotation IN/manifest.csv"),
    Step(
        "regulation",
        "regulation",
        "IN/methylation.tsv.gz IN/expression.tsv --samples IN/samples.csv --group tissue "
        "--contrast tumour normal --annotation IN/manifest.csv --gene-models IN/genes.refFlat "
        "--genome IN/genome.fa --conservation IN/conservation.bw "
        "--histone H3K4me3=IN/H3K4me3_tumour.narrowPeak,IN/H3K4me3_normal.narrowPeak "
        "H3K27me3=IN/H3K27me3_tumour.narrowPeak,IN/H3K27me3_normal.narrowPeak",
    ),
    Step(
        "function",
        "function",
        "IN/methylation.tsv.gz --sets IN/go.gaf --ontology IN/ontology.obo "
        "--annotation IN/manifest.csv --gene-models IN/genes.refFlat --samples IN/samples.csv "
        "--expression IN/expression.tsv",
    ),
)


@dataclass(frozen=True, kw_only=True)
class DemoConfig(Config):
    out: Path = Path("methylens-demo")
    """Output directory."""
    run: RunConfig


@declare_options(DemoConfig)
def run_command(**keywords: Any) -> None:
    """Run every analysis on simulated data, offline.

    The simulated inputs stay in the directory `inputs`, as examples of each format.
    """
    from methylens.cli.main import build_app
    from methylens.io.writers import check_output_directory
    from methylens.simulation.api import simulate

    config = DemoConfig.from_keywords(keywords)
    run, directory = config.run, config.out
    # Absolute if need be, so that no path reads as an option.
    directory = directory.absolute() if os.fspath(directory).startswith("-") else directory
    for step in STEPS:
        check_output_directory(directory / step.name, step.name)
    print(f"Simulating studies with planted truth into {directory / 'inputs'}", flush=True)
    for study in dict.fromkeys(step.study for step in STEPS):
        simulate(study, seed=run.seed, **STUDY_OPTIONS.get(study, {})).save(
            directory / "inputs" / study
        )

    settings = {"seed": run.seed or None, "threads": run.threads, "scheduler": run.scheduler}
    shared = [f"--{name}={value}" for name, value in settings.items() if value is not None]
    for step in STEPS:
        arguments = [
            *step.build_arguments(directory),
            *shared,
            "--out",
            os.fspath(directory / step.name),
        ]
        print(f"\n$ methylens {shlex.join(arguments)}", flush=True)
        build_app()(arguments, exit_on_error=False)

    print("\nAll data here are simulated. Open a report in a browser:")
    for step in STEPS:
        print(f"  {step.name:<13}{(directory / step.name / 'report.html').absolute()}")
