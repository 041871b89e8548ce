"""Chromosome names, and detection of the genome build."""

import re
from collections.abc import Mapping

import pandas as pd
import polars as pl

from methylens.runtime.errors import InputError
from methylens.runtime.provenance import log_event

CHROMOSOMES = (*(f"chr{number}" for number in range(1, 23)), "chrX", "chrY")

# fmt: off
_SIZES = {
    "hg19": (
        249250621, 243199373, 198022430, 191154276, 180915260, 171115067, 159138663, 146364022,
        141213431, 135534747, 135006516, 133851895, 115169878, 107349540, 102531392, 90354753,
        81195210, 78077248, 59128983, 63025520, 48129895, 51304566, 155270560, 59373566,
    ),
    "hg38": (
        248956422, 242193529, 198295559, 190214555, 181538259, 170805979, 159345973, 145138636,
        138394717, 133797422, 135086622, 133275309, 114364328, 107043718, 101991189, 90338345,
        83257441, 80373285, 58617616, 64444167, 46709983, 50818468, 156040895, 57227415,
    ),
}
# fmt: on
CHROM_SIZES = {build: dict(zip(CHROMOSOMES, sizes, strict=True)) for build, sizes in _SIZES.items()}
HG18_CHR1 = 247249719

_SPELLINGS = {
    "hg18": r"hg18|ncbi36|^36(\.\d)?$",
    "hg19": r"hg19|grch37|lift37|^37(\.\d)?$",
    "hg38": r"hg38|grch38|^38(\.\d)?$",
}
_NO_CHROMOSOME = {"", "0", ".", "*", "NA", "NAN", "MULTI"}
_CHROMOSOME_ALIASES = {"23": "X", "24": "Y", "MT": "M"}


def normalize_chromosome(name: object) -> str | None:
    """UCSC's spelling: `1`, `Chr1` and `NC_000001.11` are `chr1`. None for "unplaced" marks."""
    bare = re.sub(r"(?i)^chr", "", str(name).strip())
    if name is None or name is pd.NA or bare.upper() in _NO_CHROMOSOME:
        return None
    if number := re.fullmatch(r"(?:NC_0000)(\d\d)\.\d+|(\d+)(?:\.0)?", bare):
        bare = str(int(number[1] or number[2]))
    if len(bare) <= 2:
        bare = _CHROMOSOME_ALIASES.get(bare.upper(), bare.upper())
    return None if bare == "0" else f"chr{bare}"


def normalize_chromosomes(names: pl.Series) -> pl.Series:
    """`normalize_chromosome` of each value of a Polars column."""
    text = names.cast(pl.String)
    normalized = {name: normalize_chromosome(name) for name in text.drop_nulls().unique()}
    return text.replace_strict(normalized, default=None, return_dtype=pl.String)


def parse_build(text: str) -> str | None:
    """The build that a header, a cell or a file name mentions, if it mentions just one."""
    builds = [build for build, pattern in _SPELLINGS.items() if re.search(pattern, text.lower())]
    return builds[0] if len(builds) == 1 else None


def infer_build_from_sizes(sizes: Mapping[str, int]) -> str | None:
    """The build with these chromosome lengths, as a BAM, bigWig or FASTA gives them."""
    observed = {(normalize_chromosome(name), size) for name, size in sizes.items()}
    for build, build_sizes in CHROM_SIZES.items():
        if observed & set(build_sizes.items()):
            return build
    return "hg18" if ("chr1", HG18_CHR1) in observed else None


def infer_build_from_positions(table: pl.DataFrame, column: str) -> str | None:
    """Return the only build whose chromosomes contain every position in `column`, if just one."""
    ends = dict(table.drop_nulls(["chrom", column]).group_by("chrom").agg(pl.max(column)).rows())
    compatible = [
        build
        for build, sizes in CHROM_SIZES.items()
        if all(ends.get(chrom, 0) <= size for chrom, size in sizes.items())
    ]
    return compatible[0] if len(compatible) == 1 else None


def resolve_build(table: pl.DataFrame, column: str, stated: str | None, source: str) -> str | None:
    """Return the build of the positions in `column`, or the `stated` one if they do not tell."""
    inferred = infer_build_from_positions(table, column)
    # Positions cannot contradict hg18, whose chromosome sizes are not listed.
    if inferred is None or stated == "hg18":
        return stated
    if stated not in (None, inferred):
        problem = f"it states {stated}, but has positions beyond that build's chromosomes"
        log_event("warning", source, f"{problem}; it is read as {inferred}")
    return inferred


def check_same_build(builds: Mapping[str, str | None]) -> str | None:
    """Refuse inputs on different builds, and return the build that they share, if any is known.

    `builds` maps each input's name to its build, or to None where that is unknown.
    """
    stated_builds = {source: build for source, build in builds.items() if build}
    if len(set(stated_builds.values())) > 1:
        description = ", ".join(f"{name} is on {build}" for name, build in stated_builds.items())
        raise InputError(
            f"The inputs are on different genome builds: {description}. Their positions cannot be "
            "compared. Use files of one build; `methylens fetch annotation hg19` (or hg38) "
            "downloads gene models."
        )
    return next(iter(stated_builds.values()), None)
