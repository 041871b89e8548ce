"""The design of an Infinium array: each probe's addresses, channel and masks, and the controls."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import polars as pl

from methylens.annotation.address_tables import load_address_tables, load_controls, load_design_mask
from methylens.config.types import Source
from methylens.data.platforms import detect_platform, strip_replicate_suffix
from methylens.io.tables import get_source_name
from methylens.runtime.arrays import Array, BoolArray, IntArray
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event

CONTROL_PREFIX = "ctl_"
MIN_MASK_MATCH_FRACTION = 0.5

_NO_CONTROLS = pl.DataFrame(schema={"address": pl.Int32, "type": pl.String, "name": pl.String})


@dataclass(frozen=True, eq=False, kw_only=True)
class ProbeLayout:
    """The numeric part of a design, which is all that a worker receives.

    Rows are the probes in order of name, then the controls, which count as type II probes.
    `type_one_addresses` (methylated and unmethylated allele x probes), `type_two_addresses` and
    `control_addresses` index the ascending `addresses`. `merge_order` turns the type I probes
    followed by the type II probes into rows. A cytosine probe is neither a SNP nor a control.
    """

    addresses: IntArray
    type_one_addresses: IntArray
    type_two_addresses: IntArray
    merge_order: IntArray
    is_red: BoolArray
    is_masked: BoolArray
    is_unique_type_one: BoolArray
    is_unique_type_two: BoolArray
    is_cytosine_type_one: BoolArray
    is_cytosine_type_two: BoolArray
    probe_count: int
    snp_rows: IntArray
    x_rows: IntArray
    y_rows: IntArray
    control_addresses: IntArray
    control_types: Array
    control_names: Array


@dataclass(frozen=True, eq=False)
class ArrayDesign:
    """`probe_ids` names the rows of `layout` that are not controls."""

    source: str
    probe_ids: pd.Index
    layout: ProbeLayout

    @property
    def platform(self) -> str | None:
        """The array, if the probes are the whole of a known one."""
        return detect_platform(self.probe_ids)

    def get_sex_chromosomes(self) -> pd.Series:
        """Return chrX or chrY for each probe there, by its name without EPICv2's suffix."""
        rows = {"chrX": self.layout.x_rows, "chrY": self.layout.y_rows}
        return pd.concat(
            pd.Series(name, strip_replicate_suffix(self.probe_ids[rows[name]])) for name in rows
        )

    def with_sex_chromosomes(self, is_x: BoolArray, is_y: BoolArray) -> Self:
        layout = replace(self.layout, x_rows=np.flatnonzero(is_x), y_rows=np.flatnonzero(is_y))
        return replace(self, layout=layout)


def load_array_design(
    manifest: Source, design_mask: Source | None = None, controls: Source | None = None
) -> ArrayDesign:
    """Read a manifest, in Illumina's layout or as sesame's ordering table.

    `controls` replaces the manifest's own control section, if it has one.
    """
    source = get_source_name(manifest, "manifest")
    tables = load_address_tables(manifest)
    control_table = tables.get("controls", _NO_CONTROLS)
    rows = _append_control_rows(tables["probes"], control_table)
    if controls is not None:
        control_table = load_controls(controls)
    rows = _join_mask(rows, design_mask, source)
    layout = _build_layout(rows, control_table)
    counts = f"{layout.probe_count:,} probes and {len(control_table):,} typed controls"
    log_event("read", source, counts)
    probe_ids = pd.Index(rows["probe"][: layout.probe_count].to_pandas(), dtype="str", name="probe")
    return ArrayDesign(source, probe_ids, layout)


def _append_control_rows(probes: pl.DataFrame, controls: pl.DataFrame) -> pl.DataFrame:
    """sesame treats controls as probes. Its ordering tables list them, and Illumina's do not."""
    addresses = controls["address"].unique()
    control_rows = pl.DataFrame({"probe": CONTROL_PREFIX + addresses.cast(pl.String)})
    rows = pl.concat([probes, control_rows.with_columns(address_a=addresses)], how="diagonal")
    is_control = pl.col("probe").str.starts_with(CONTROL_PREFIX)
    return rows.with_columns(is_control=is_control).sort("is_control", "probe")


def _join_mask(rows: pl.DataFrame, design_mask: Source | None, source: str) -> pl.DataFrame:
    if design_mask is None:
        return rows.with_columns(is_masked=False, is_nonunique=False)
    mask, label = load_design_mask(design_mask), get_source_name(design_mask, "design mask")
    flags = {
        name: rows["probe"].is_in(mask.filter(name)["probe"].implode())
        for name in ("is_masked", "is_nonunique")
    }
    match_count = int((flags["is_masked"] | flags["is_nonunique"]).sum())
    if match_count < MIN_MASK_MATCH_FRACTION * min(len(mask), len(rows) / 100):
        raise InputError(
            f"{label} is for another array: {match_count:,} of its {len(mask):,} probes "
            f"({format_examples(mask['probe'][:2])}) are in {source}."
        )
    log_event("matched", label, "masked probes", count=int(flags["is_masked"].sum()))
    return rows.with_columns(**flags)


def _build_layout(rows: pl.DataFrame, controls: pl.DataFrame) -> ProbeLayout:
    rows = rows.with_columns(
        is_cytosine=~pl.col("is_control") & ~pl.col("probe").str.contains(r"^(rs\d|nv-)")
    ).with_row_index()
    type_one = rows.filter(pl.col("channel").is_not_null())
    type_two = rows.filter(pl.col("channel").is_null())
    groups = [type_one["address_b"], type_one["address_a"], type_two["address_a"]]
    addresses, indices = np.unique(
        pl.concat([*groups, controls["address"]]).to_numpy(), return_inverse=True
    )
    methylated, unmethylated, type_two_addresses, control_addresses = np.split(
        indices, np.cumsum([len(group) for group in groups])
    )
    return ProbeLayout(
        addresses=addresses,
        type_one_addresses=np.stack([methylated, unmethylated]),
        type_two_addresses=type_two_addresses,
        merge_order=np.argsort(pl.concat([type_one["index"], type_two["index"]]), kind="stable"),
        is_red=(type_one["channel"] == "R").to_numpy(),
        is_masked=rows["is_masked"].to_numpy(),
        is_unique_type_one=~type_one["is_nonunique"].to_numpy(),
        is_unique_type_two=~type_two["is_nonunique"].to_numpy(),
        is_cytosine_type_one=type_one["is_cytosine"].to_numpy(),
        is_cytosine_type_two=type_two["is_cytosine"].to_numpy(),
        probe_count=int((~rows["is_control"]).sum()),
        snp_rows=rows.filter(pl.col("probe").str.contains(r"^rs\d"))["index"].to_numpy(),
        x_rows=rows.filter(chrom="chrX")["index"].to_numpy(),
        y_rows=rows.filter(chrom="chrY")["index"].to_numpy(),
        control_addresses=control_addresses,
        control_types=np.array(controls["type"].to_list(), str),
        control_names=np.array(controls["name"].to_list(), str),
    )
