"""What identifiers determine: the feature type, the platform and a table's orientation."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from methylens.data.platform_markers import GROUP_BY_MARKER
from methylens.runtime.arrays import BoolArray

type Identifiers = Sequence[str] | pd.Index | pd.Series | pl.Series

CPG = r"^cg[0-9]+$"
NON_CPG = r"^ch\.[\dXY]+\.\d+[FR]?$"
NON_CPG_CONTEXT = r"^(?i:Cp?[ACTH][ACGTHN]?|GC[ACTH]?|GpC|non.?CpG)$"
SNP = r"^(rs\d+(_.+)?|nv-.+)$"
CONTROL = (
    r"^(?i:ctl[_-].*|\d{8}(_.+)?|(negative|staining|extension|hybridization|norm_[acgt]|"
    r"bisulfite.conversion|specificity|non.polymorphic|target.removal|restoration|control)"
    r"([ ._-].*|\d*))$"
)
SUMMARY = r"^(?i:(grand )?totals?|sum|mean|average|median):?$"
SITE = r"^((?:chr[\w.]+|\d+|[XY]|MT?)):(\d+)$"
PROBE = r"^(cg\d{6,}|ch\.[\dXY]+\.\d+[FR]?|rs\d+)(_[TB][CO][12]\d+)?$"

_REPLICATE = r"^((?:cg|ch\.|rs|nv-).+)_[TB][CO][12]\d+$"
_GENE = (
    r"^(ENS[A-Z]*[GT]\d{11}|ILMN_\d+|\d+(_[a-z])?_at$|.+\|\d+$|C[\dXY]+orf\d+$|"
    r"(ZNF|SLC|TMEM|CCDC|RP[LS]|KRT|HOX[A-D]|FAM|LINC|MIR|ABC[A-G]|CYP|COL|WNT|SOX|FOX[A-Z]|GENE)\d|"
    r"(TP53|GAPDH|ACTB|EGFR|MYC|BRCA[12]|KRAS|PTEN|ESR1|MGMT|MLH1|CDKN2A|A1BG|A2M)$)"
)
_SAMPLE = r"(?i)^(TCGA[-._]\w\w[-._]|GSM\d+|[SE]RR\d+|X?\d{10,12}_R\d\dC\d\d|(sample|patient).?\d)"
_FEATURE = rf"(?i)^(cpg|probe|site|chr[\dXY]+[:_.]).?\d|{PROBE}"
# methylKit writes `chr1.100` or `chr1.100.100`; other tools use `_` or `-`.
_SITE_VARIANT = r"^(chr(?:\d+|[XY]|MT?))[._:-](\d+)(?:[._:-](\d+))?$"
_ANY_SITE = f"{SITE}|{_SITE_VARIANT}"
_SUBSAMPLE_SIZE, _GENE_SUBSAMPLE_SIZE = 100, 2000
_MAX_NAMES_FOR_RE = 2000
"""Up to this many names, `re` is faster than Polars, which compiles a pattern on each call."""
_MIN_ARRAY_PROBES = 10_000
_MIN_MARKERS, _MAX_STRAY_MARKERS = 8, 1


def strip_replicate_suffix(names: Any) -> Any:
    """Remove EPICv2's suffix from a name, an Index or a Series: `cg00002033_TC11`."""
    if isinstance(names, str):
        return re.sub(_REPLICATE, r"\1", names)
    stripped = to_polars_series(names).str.replace(_REPLICATE, "${1}").to_numpy()
    if isinstance(names, pd.Series):
        return pd.Series(stripped, index=names.index, name=names.name)
    return pd.Index(stripped, name=getattr(names, "name", None))


def normalize_site_names(names: Identifiers) -> pd.Index:
    """Give each site its one name, `chr1:100`. Other names, and ranges of bases, are unchanged."""
    name = pl.col("name")
    chrom, start, end = (name.str.extract(_SITE_VARIANT, group) for group in (1, 2, 3))
    joined = pl.when(end.is_null() | (end == start)).then(chrom + ":" + start)
    normalized = joined.fill_null(name).str.replace(r"^(\d+|[XY]|MT?):(\d+)$", "chr${1}:${2}")
    table = to_polars_series(names).to_frame("name")
    series = table.select(normalized.str.replace("^chrMT:", "chrM:")).to_series()
    return pd.Index(series.to_numpy(), dtype=object)


def match_pattern(names: Identifiers, pattern: str) -> BoolArray:
    if len(names) > _MAX_NAMES_FOR_RE:
        return to_polars_series(names).str.contains(pattern).fill_null(False).to_numpy()
    search, items = re.compile(pattern).search, getattr(names, "to_list", lambda: names)()
    return np.array([isinstance(name, str) and bool(search(name)) for name in items], bool)


def estimate_match_fraction(names: Identifiers, pattern: str, size: int = _SUBSAMPLE_SIZE) -> float:
    """Return the fraction of about `size` evenly spaced `names` that matches `pattern`."""
    subsample = names[:: max(1, len(names) // size)]
    return float(match_pattern(subsample, pattern).mean()) if len(subsample) else 0.0


def detect_platform(names: Identifiers) -> str | None:
    """Return `27K`, `450K`, `EPIC`, `EPICv2` or `bisulfite`; None if it is undetermined.

    An array is recognised by EPICv2's suffixes, or by the newest group of marker probes present.
    A small part of an array has too few markers.
    """
    if estimate_match_fraction(names, PROBE) < 0.5:
        return "bisulfite" if are_site_ids(names) else None
    if estimate_match_fraction(names, _REPLICATE) > 0.5:
        return "EPICv2"
    if len(names) < _MIN_ARRAY_PROBES:
        return None
    series = to_polars_series(names)
    markers = set(series.filter(series.is_in(list(GROUP_BY_MARKER))))
    counts = Counter(GROUP_BY_MARKER[marker] for marker in markers)
    newest = next((g for g in ("EPIC", "450K", "27K") if counts[g] > _MAX_STRAY_MARKERS), None)
    if newest is None or counts[newest] < _MIN_MARKERS or (newest == "27K" and not counts["human"]):
        return None
    if newest != "EPIC" or counts["EPICv1"] > _MAX_STRAY_MARKERS:
        return newest
    # The absence of the first version's markers counts only in most of an array.
    return "EPICv2" if counts["EPIC"] >= 2 * _MIN_MARKERS and not counts["EPICv1"] else None


def are_array_ids(names: Identifiers) -> bool:
    return estimate_match_fraction(names, PROBE) > 0.5


def are_site_ids(names: Identifiers) -> bool:
    return estimate_match_fraction(names, SITE) > 0.5


def have_site_syntax(names: Identifiers) -> bool:
    """Whether `names` are positions in any notation that `normalize_site_names` accepts."""
    return estimate_match_fraction(names, _ANY_SITE) > 0.5


def are_probe_ids(names: Identifiers) -> bool:
    """Whether `names` identify probes or sites, rather than genes or samples."""
    return estimate_match_fraction(names, _FEATURE) >= 0.5 or are_site_ids(names)


def are_gene_ids(names: Identifiers) -> bool:
    """Whether `names` include gene identifiers, or symbols of the large gene families."""
    return estimate_match_fraction(names, _GENE, _GENE_SUBSAMPLE_SIZE) > 0.02


def is_transposed(rows: Identifiers, columns: Identifiers) -> bool:
    """Whether a table with these row and column names has its samples in rows."""
    if are_probe_ids(rows) or are_probe_ids(columns):
        return not are_probe_ids(rows)
    difference = estimate_match_fraction(rows, _SAMPLE) - estimate_match_fraction(columns, _SAMPLE)
    if abs(difference) > 0.5:
        return difference > 0
    threshold = max(0.02, 2 * estimate_match_fraction(rows, _GENE, _GENE_SUBSAMPLE_SIZE))
    return estimate_match_fraction(columns, _GENE, _GENE_SUBSAMPLE_SIZE) > threshold


def parse_site_positions(names: Identifiers) -> dict[str, Any]:
    """Return `chrom` (with "chr") and `position` of names such as `1:100`; missing for others."""
    chrom, position = to_polars_series(names).str.extract_groups(SITE).struct.unnest()
    chrom = ("chr" + chrom.str.strip_prefix("chr")).replace("chrMT", "chrM")
    return {"chrom": chrom.to_numpy(), "position": position.cast(pl.Int64, strict=False).to_numpy()}


def to_polars_series(names: Identifiers) -> pl.Series:
    if isinstance(names, pd.Index | pd.Series) and names.dtype == object:
        with contextlib.suppress(TypeError):  # Not only strings.
            return pl.Series(names.tolist(), dtype=pl.String)
    if isinstance(names, pd.Index | pd.Series):
        return pl.Series(pd.Series(names).astype("string[pyarrow]")).cast(pl.String)
    return names if isinstance(names, pl.Series) else pl.Series(list(names), dtype=pl.String)
