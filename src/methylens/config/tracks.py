"""The options that name a genome and its tracks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from methylens.config.base import Config

type TrackSources = str | PathLike[str] | Sequence[Any] | Mapping[str, Any] | None
"""`NAME=FILE`, `NAME=FILE_A,FILE_B` or a file, alone or in a list; or names mapped to files."""


@dataclass(frozen=True, kw_only=True)
class TrackConfig(Config):
    HELP_GROUP = "Sequence and tracks"

    genome: str | PathLike[str] | None = field(default=None, metadata={"cli_type": Path})
    """FASTA or 2bit file, for k-mer frequencies."""
    histone: TrackSources = field(default=None, metadata={"cli_type": list[str]})
    """MARK=FILE_A,FILE_B, or MARK=FILE for one condition: BAM, bigWig, BED or narrowPeak."""
    conservation: TrackSources = field(default=None, metadata={"cli_type": list[str]})
    """NAME=FILE: a bigWig of scores such as phastCons."""
