"""A simulated study, and its files in the formats that people bring."""

import gzip
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from methylens.io.writers import create_output_directory, write_table


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Study:
    """Simulated inputs, ready for an analysis, and the `truth` that was planted in them.

    `gene_sets` has the columns term and gene. `files` writes inputs that are not tables, such as a
    genome, each by its file name.
    """

    methylation: pd.DataFrame
    annotation: pd.DataFrame
    gene_models: pd.DataFrame
    truth: pd.DataFrame
    expression: pd.DataFrame | None = None
    samples: pd.DataFrame | None = None
    gene_sets: pd.DataFrame | None = None
    files: Mapping[str, Callable[[Path], None]] = field(default_factory=dict)

    def save(self, folder: str | Path) -> dict[str, Path]:
        """Write every input. Returns each file's path by its name up to the first dot."""
        tables = {
            "methylation.tsv.gz": (self.methylation, write_gzipped_table),
            "expression.tsv": (self.expression, write_table),
            "samples.csv": (self.samples, pd.DataFrame.to_csv),
            "manifest.csv": (self.annotation, _write_manifest),
            "genes.refFlat": (self.gene_models, _write_refflat),
            "gene_sets.gmt": (self.gene_sets, _write_gmt),
            "truth.tsv": (self.truth, write_table),
        }
        with create_output_directory(folder, "simulate") as temporary:
            for name, (table, write_as) in tables.items():
                if table is not None:
                    write_as(table, temporary / name)
            for name, write in self.files.items():
                write(temporary / name)
            names = sorted(path.name for path in temporary.iterdir())
        return {name.partition(".")[0]: Path(folder) / name for name in names}

    def __repr__(self) -> str:
        probes, samples = self.methylation.shape
        return f"Simulated study: {probes:,} probes x {samples:,} samples"


def write_gzipped_table(table: pd.DataFrame, path: Path) -> None:
    text = path.with_suffix("")
    write_table(table, text)
    with text.open("rb") as source, gzip.GzipFile(path, "wb", compresslevel=1, mtime=0) as target:
        shutil.copyfileobj(source, target)
    text.unlink()


def _write_manifest(manifest: pd.DataFrame, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(f"Simulated array\n[Heading]\nLoci Count,{len(manifest)}\n[Assay]\n")
        manifest.to_csv(file, index=False, lineterminator="\n")
        file.write("[Controls]\n10000001,STAINING,Red,Simulated control\n")


def _write_refflat(transcripts: pd.DataFrame, path: Path) -> None:
    transcripts.to_csv(path, sep="\t", header=False, index=False)


def _write_gmt(gene_sets: pd.DataFrame, path: Path) -> None:
    lines = (
        "\t".join([str(term), "simulated", *genes]) + "\n"
        for term, genes in gene_sets.groupby("term", sort=False)["gene"]
    )
    path.write_text("".join(lines), encoding="utf-8")
