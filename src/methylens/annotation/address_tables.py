"""Readers of the tables that raw intensities need: addresses, controls and design masks."""

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import polars as pl

from methylens.annotation.builds import normalize_chromosomes
from methylens.config.types import Source
from methylens.data.columns import find_column
from methylens.io.files import read_prefix, read_text, resolve_path
from methylens.io.table_cache import load_cached_tables
from methylens.io.tables import get_source_name, is_path, read_table
from methylens.runtime.errors import InputError, format_examples

type Tables = dict[str, pl.DataFrame]

# Each field's column in Illumina's layout, sesame's ordering table and the Zhou lab's manifests.
_PROBE_COLUMNS = ("IlmnID", "Probe_ID", "probe", "Name", "x")
_MANIFEST_COLUMNS = {
    "probe": _PROBE_COLUMNS,
    "address_a": ("AddressA_ID", "U", "address_A"),
    "address_b": ("AddressB_ID", "M", "address_B"),
    "channel": ("Color_Channel", "col", "channel", "Color"),
}
_CONTROL_COLUMNS = {
    "address": ("Address_ID", "Address"),
    "type": ("Control_Type", "Type"),
    "name": ("Extended_Type", "Name"),
}
_CHANNELS = {"g": "G", "grn": "G", "green": "G", "r": "R", "red": "R"}
_TYPE_TWO_CHANNELS = ("", "2", "na", "both")
_EPIC_V2_MASKS = (
    *("M_mapping", "M_nonuniq", "M_SNPcommon_5pt"),
    *("M_1baseSwitchSNPcommon_5pt", "M_2extBase_SNPcommon_5pt"),
)


def load_address_tables(source: Source) -> Tables:
    """Return `probes` (probe, address_a, address_b, channel, chrom), and `controls` if listed.

    The channel is G or R for type I probes, and null for type II.
    """
    if is_path(source):
        return load_cached_tables(resolve_path(source), "addresses-1", _parse_manifest)
    return _parse_manifest(source)


def load_controls(source: Source) -> pl.DataFrame:
    """Return address, type and name, the last two in capitals and without punctuation."""
    label = get_source_name(source, "control table")
    if (controls := _read_controls_section(source, label)) is not None:
        return controls
    words = [word for names in _CONTROL_COLUMNS.values() for word in names]
    return _parse_controls(read_table(source, "control table", header_words=words), label)


def load_design_mask(source: Source) -> pl.DataFrame:
    """Return probe, is_masked and is_nonunique, from a Zhou lab mask table or a list of probes."""
    if is_path(source):
        return load_cached_tables(resolve_path(source), "design-mask-1", _parse_mask)["mask"]
    return _parse_mask(source)["mask"]


def _parse_manifest(source: Source) -> Tables:
    label = get_source_name(source, "manifest")
    words = [word for names in _MANIFEST_COLUMNS.values() for word in names]
    table = read_table(source, "manifest", header_words=words)
    probes = _select_columns(table, _MANIFEST_COLUMNS, label, "an address manifest")
    spelling = probes["channel"].str.to_lowercase()
    if len(unknown := spelling.filter(~spelling.is_in([*_CHANNELS, *_TYPE_TWO_CHANNELS]))):
        raise InputError(f"{label} has the channel {unknown[0]!r}. Expected Grn, Red or blank.")
    chrom_column = find_column(table, "CHR", "CpG_chrm", "chrom")
    chroms = (
        pl.Series(table[chrom_column]) if chrom_column else pl.repeat("", len(table), eager=True)
    )
    probes = probes.with_columns(
        _parse_addresses(probes["address_a"], label),
        _parse_addresses(probes["address_b"], label),
        channel=spelling.replace_strict(_CHANNELS, default=None, return_dtype=pl.String),
        chrom=normalize_chromosomes(chroms),
    )
    lacks_b = pl.col("channel").is_not_null() & pl.col("address_b").is_null()
    lacks_channel = pl.col("channel").is_null().all()
    for problem, condition in (
        ("are listed twice", pl.col("probe").is_duplicated()),
        ("lack an address", pl.col("address_a").is_null() | lacks_b),
        ("have no colour channel", lacks_channel),
    ):
        if len(names := probes.filter(condition)["probe"]):
            raise InputError(f"In {label}, the probes {format_examples(names)} {problem}.")
    if probes.is_empty():
        raise InputError(f"{label} lists no probes. Check that it is the right file.")
    controls = _read_controls_section(source, label)
    return {"probes": probes} if controls is None else {"probes": probes, "controls": controls}


def _read_controls_section(source: Source, label: str) -> pl.DataFrame | None:
    """The rows after `[Controls]` in Illumina's layout, which have no header."""
    if not is_path(source) or b"[Assay]" not in read_prefix(Path(source)).replace(b"\0", b""):
        return None
    _, _, section = read_text(Path(source)).partition("[Controls]")
    lines = (re.split(r"[,;\t]", line.replace('"', "")) for line in section.splitlines()[1:])
    rows = [fields[:4] for fields in lines if len(fields) >= 4]
    table = pd.DataFrame(rows, columns=["Address", "Type", "Color", "Name"], dtype="str")
    return _parse_controls(table, label) if rows else None


def _parse_controls(table: pd.DataFrame, label: str) -> pl.DataFrame:
    controls = _select_columns(table, _CONTROL_COLUMNS, label, "a control table")
    return controls.with_columns(
        _parse_addresses(controls["address"], label),
        pl.col("type", "name").str.to_uppercase().str.replace_all(r"[^A-Z0-9]", ""),
    ).drop_nulls("address")


def _parse_mask(source: Source) -> Tables:
    label = get_source_name(source, "design mask")
    table = read_table(source, "design mask", header_words=_PROBE_COLUMNS)

    def read_flags(name: str) -> pl.Series:
        if (column := find_column(table, name)) is None:
            return pl.repeat(False, len(table), eager=True)
        flags = pl.Series(table[column]).str.to_lowercase()
        if len(unknown := flags.filter(~flags.is_in(["true", "false", "1", "0", "na", ""]))):
            raise InputError(f"In {label}, {column} holds {unknown[0]!r}. Expected TRUE or FALSE.")
        return flags.is_in(["true", "1"])

    if (mask_names := find_column(table, "maskUniq")) is not None:
        names = pl.Series(table[mask_names])
        is_masked = names.str.contains(rf"\b({'|'.join(_EPIC_V2_MASKS)})\b")
        is_nonunique = names.str.contains(r"\bM_nonuniq\b")
    elif find_column(table, "MASK_general") is not None:
        is_masked, is_nonunique = read_flags("MASK_general"), read_flags("MASK_sub35_copy")
    elif table.shape[1] == 1:
        # A list may have no header. If it has one, that matches no probe.
        table = read_table(source, "design mask", header=False)
        is_masked, is_nonunique = (
            pl.repeat(flag, len(table), eager=True) for flag in (True, False)
        )
    else:
        raise InputError(
            f"{label} is not a design mask: its columns are {format_examples(table.columns, 6)}. "
            "Give a table with MASK_general or maskUniq, or a list of probes."
        )
    probes = pl.Series(table[find_column(table, *_PROBE_COLUMNS) or table.columns[0]])
    mask = pl.DataFrame({"probe": probes, "is_masked": is_masked, "is_nonunique": is_nonunique})
    return {"mask": mask.filter(pl.col("is_masked") | pl.col("is_nonunique"))}


def _select_columns(
    table: pd.DataFrame, spellings: Mapping[str, tuple[str, ...]], label: str, description: str
) -> pl.DataFrame:
    columns = {}
    for field, names in spellings.items():
        if (column := find_column(table, *names)) is None:
            raise InputError(
                f"{label} is not {description}: it has no column {names[0]} or {names[1]}. "
                f"Its columns are {format_examples(table.columns, 6)}."
            )
        columns[field] = pl.Series(table[column], dtype=pl.String)
    return pl.DataFrame(columns)


def _parse_addresses(text: pl.Series, label: str) -> pl.Series:
    numbers = text.cast(pl.Float64, strict=False)
    addresses = numbers.cast(pl.Int32, strict=False)
    is_invalid = ~text.is_in(["", "NA"]) & ~(addresses == numbers).fill_null(False)
    if len(invalid := text.filter(is_invalid)):
        raise InputError(f"{label} has the address {invalid[0]!r}, which is not an integer.")
    return addresses
