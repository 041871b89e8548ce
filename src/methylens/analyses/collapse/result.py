"""What `collapse` returns."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import polars as pl

from methylens.io.disk_matrix import DiskMatrix
from methylens.io.writers import escape_column
from methylens.results.result import UNSAVED, Result
from methylens.runtime.arrays import FloatArray
from methylens.runtime.parallel import split_range
from methylens.runtime.progress import show_progress

if TYPE_CHECKING:
    from anndata import AnnData

_BLOCK_VALUES = 1 << 22


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CollapseResult(Result):
    """The gene-level matrix and the probes behind it.

    Attributes
    ----------
    gene_methylation : DataFrame or AnnData
        Genes x samples or, for an AnnData input, an AnnData of samples x genes with its `obs`.
    genes : DataFrame
        Each gene's probes, mean, standard deviation and fraction of missing values.
    rule : str
        The definition of a gene's value.
    """

    gene_methylation: pd.DataFrame | AnnData = field(metadata=UNSAVED)
    genes: pd.DataFrame
    rule: str
    index_label: str
    """The first field of the table's header, which records any batch correction."""
    sample_names: pd.Index
    values: FloatArray | DiskMatrix

    def summary(self) -> list[str]:
        return [
            f"{len(self.genes):,} genes x {len(self.sample_names):,} samples, from a median of "
            f"{self.genes['n_probes'].median():g} probes per gene",
            f"A gene's value is {self.rule}",
        ]

    def _write_extras(self, directory: Path) -> None:
        """Write the matrix as `write_table` would, in row blocks, so that memory is bounded."""
        blocks, genes = split_genes(self.values), _escape_names(self.genes["gene"])
        with (
            (directory / "gene_methylation.tsv").open("wb") as file,
            show_progress("Writing gene_methylation.tsv", len(blocks)) as advance,
        ):
            file.write(
                b"\t".join(_escape_names(pd.Series([self.index_label, *self.sample_names]))) + b"\n"
            )
            for rows in blocks:
                block = read_genes(self.values, rows)
                fields = pl.Series(block.ravel(), nan_to_null=True).cast(pl.String).fill_null("")
                lines = fields.reshape(block.shape).arr.join("\t").cast(pl.Binary)
                file.writelines(b"%b\t%b\n" % pair for pair in zip(genes[rows], lines, strict=True))
                advance(1)


def split_genes(values: FloatArray | DiskMatrix) -> list[slice]:
    return split_range(values.shape[0], max(1, _BLOCK_VALUES // values.shape[1]))


def read_genes(values: FloatArray | DiskMatrix, rows: slice) -> FloatArray:
    return values.read_rows(rows) if isinstance(values, DiskMatrix) else values[rows]


def _escape_names(names: pd.Series) -> list[bytes]:
    buffer = io.BytesIO()
    column = escape_column(names).to_frame()
    column.write_csv(buffer, separator="\t", include_header=False, line_terminator="\0")
    return buffer.getvalue().split(b"\0")[:-1]
