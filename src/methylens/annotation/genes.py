"""Gene identity: symbols old and new, Entrez and Ensembl identifiers, and Excel's dates."""

import os
import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from methylens.annotation.gene_info import read_gene_info
from methylens.config.types import Source
from methylens.remote.resources import fetch_resource
from methylens.runtime.arrays import IntArray
from methylens.runtime.provenance import log_items

# HGNC renamed these because spreadsheets turn them into dates, so they resolve without gene_info.
_RENAMED = {
    **{f"SEPT{number}": f"SEPTIN{number}" for number in (*range(1, 13), 14)},
    **{f"MARCH{number}": f"MARCHF{number}" for number in range(1, 12)},
    "MARC1": "MTARC1",
    "MARC2": "MTARC2",
    "SEP15": "SELENOF",
}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_MONTH_WORDS = {
    **{word: index + 1 for index, word in enumerate(_MONTHS)},
    **dict.fromkeys(("MARCH", "MARS", "MARZ", "MÄR", "MRZ", "MRT"), 3),
    **dict.fromkeys(("SEPT", "SET"), 9),
    "OKT": 10,
    **dict.fromkeys(("DÉC", "DEZ", "DIC"), 12),
}
_MONTH = rf"(?P<month>{'|'.join(_MONTH_WORDS)})\.?"
_WORDED_DATES = (
    re.compile(rf"(?P<day>\d\d?)\.?[-/ ]{_MONTH}(?:[-/ ]\d\d(?:\d\d)?)?"),
    re.compile(rf"{_MONTH}[-/ ](?P<day>\d\d?)"),
)
_MIDNIGHT = r"(?:[ T]0?0:00(?::00)?)?"
_ISO_DATE = re.compile(rf"20(\d\d)[-/](\d\d?)[-/](\d\d?){_MIDNIGHT}")
_NUMBERED_DATE = re.compile(rf"(\d\d?)[-/.](\d\d?)[-/.](?:20)?(\d\d){_MIDNIGHT}")
_VERSIONED = re.compile(r"(ENSG\d{11})\.\d+(?:_\d+)?")
_ENTREZ = re.compile(r"(?:LOC|HSA:|NCBIGENE:|GENEID:)?(\d+)(?:\.0)?")
_PAIR = re.compile(r"([^|]+)\|(\d+|ENSG[\d.]+)")


class GeneNames:
    """The current symbol of each gene name.

    `symbols` maps an upper-case name to its current symbol, or to several joined by `|`.
    """

    def __init__(self, symbols: Mapping[str, str] | None = None) -> None:
        self.symbols = symbols or {}

    @property
    def has_gene_info(self) -> bool:
        return bool(self.symbols)

    def get_symbols(self, names: Iterable[str], *, source: str) -> pd.Series:
        """The current symbol of each name, indexed by the names as given.

        A name that fits several genes gives NA, and an unknown one stays as it is. To join two
        lists use `match_genes`, which also ignores the letter case of unknown names.
        """
        input_names = pd.Index(list(names), dtype=object)
        candidates = {
            name: self._get_candidates(str(name).strip()) for name in input_names.dropna().unique()
        }
        current = {name: genes[0] for name, genes in candidates.items() if len(genes) == 1}
        renamed = (f"{name} -> {gene}" for name, gene in current.items() if gene != name)
        log_items("renamed", source, "gene names replaced by the current symbol", renamed)
        ambiguous = (
            f"{name}: {' or '.join(genes)}"
            for name, genes in candidates.items()
            if name not in current
        )
        log_items("dropped", source, "ambiguous gene names, left unresolved", ambiguous)
        return pd.Series([current.get(name) for name in input_names], input_names, object)

    def _get_candidates(self, name: str) -> list[str]:
        """Return every gene that `name` may denote; never empty."""
        key = name.upper()
        if not key.isalnum() and (spellings := _get_symbols_for_date(key)):
            # The renamed families take priority over aliases that match the same date.
            renamed = [symbol for symbol in spellings if symbol in _RENAMED]
            aliases = [symbol for symbol in spellings if symbol in self.symbols or symbol == "DEC1"]
            genes = {gene for symbol in renamed or aliases for gene in self._get_candidates(symbol)}
            return sorted(genes) or [name]
        if symbols := _RENAMED.get(key) or self.symbols.get(key):
            return symbols.split("|")
        if versioned := _VERSIONED.fullmatch(key):
            return self._get_candidates(versioned[1])
        if (entrez := _ENTREZ.fullmatch(key)) and entrez[1] in self.symbols:
            return self._get_candidates(entrez[1])
        if pair := _PAIR.fullmatch(name):
            # Identifiers are more stable than symbols. TCGA writes `?` where it had none.
            symbol, number = pair.groups()
            prefers_number = symbol == "?" or number.partition(".")[0] in self.symbols
            return self._get_candidates(number if prefers_number else symbol)
        return [name]


def load_gene_names(gene_info: Source | GeneNames | None = None) -> GeneNames:
    """Load the current symbols of gene names and identifiers.

    Parameters
    ----------
    gene_info
        NCBI's gene_info file, or `ncbi` to download it once. With None, no file is used, not even
        a cached one, so results never depend on earlier downloads.

    Returns
    -------
    GeneNames
        The mapping, to pass as `gene_info` or `names`.
    """
    if isinstance(gene_info, GeneNames):
        return gene_info
    if gene_info is None:
        return GeneNames()
    if isinstance(gene_info, str | os.PathLike) and os.fspath(gene_info).lower() == "ncbi":
        gene_info = fetch_resource("gene_info")
    return GeneNames(read_gene_info(gene_info))


def match_genes(
    left: Iterable[str],
    right: Iterable[str],
    names: GeneNames | None = None,
    *,
    sources: tuple[str, str] = ("genes", "genes"),
) -> IntArray:
    """For each gene of `left`, its index in `right`, or -1.

    A name that both lists hold matches itself. Other names match through their current symbol, in
    any letter case. Where several names of `right` mean one gene, the one that is the current
    symbol is taken, and failing that, none. `sources` name the two lists in the run's record.
    """
    names = names or GeneNames()
    left_names = pd.Series(list(left), dtype=object)
    right_names = pd.Series(list(right), dtype=object)
    by_name = left_names.map(_index_first_occurrences(right_names))
    if not by_name.isna().any():
        return by_name.to_numpy(np.int64)
    symbols = names.get_symbols(right_names, source=sources[1]).str.upper().reset_index(drop=True)
    symbols = symbols[~right_names.duplicated()].dropna()
    is_current = symbols == right_names.str.upper()[symbols.index]
    is_unambiguous = is_current | ~symbols.duplicated(keep=False)
    index_by_symbol = _index_first_occurrences(symbols[is_unambiguous])
    unmatched = left_names[by_name.isna()]
    current_symbols = (
        names.get_symbols(unmatched, source=sources[0]).str.upper().set_axis(unmatched.index)
    )
    ambiguous = unmatched[
        current_symbols.isin(symbols) & ~current_symbols.isin(index_by_symbol.index)
    ]
    log_items("dropped", sources[0], f"genes that match several names in {sources[1]}", ambiguous)
    return by_name.fillna(current_symbols.map(index_by_symbol)).fillna(-1).to_numpy(np.int64)


def _index_first_occurrences(names: pd.Series) -> pd.Series:
    distinct = names.dropna().drop_duplicates()
    return pd.Series(distinct.index, index=distinct.to_numpy(), dtype="float64")


def _get_symbols_for_date(text: str) -> list[str]:
    """Return the symbols that a spreadsheet may have converted to the date `text`, if it is one."""
    if worded := _WORDED_DATES[0].fullmatch(text) or _WORDED_DATES[1].fullmatch(text):
        dates = [(_MONTH_WORDS[worded["month"]], int(worded["day"]))]
    elif iso := _ISO_DATE.fullmatch(text):
        year, month, day = map(int, iso.groups())
        dates = _get_date_readings(month, day, year)
    elif numbered := _NUMBERED_DATE.fullmatch(text):
        first, second, year = map(int, numbered.groups())
        dates = _get_date_readings(first, second, year) + _get_date_readings(second, first, year)
    else:
        return []
    return [
        f"{_MONTHS[month - 1]}{infix}{number}"
        for month, number in dates
        for infix in ("", "T", "C", "CH")
        if 1 <= month <= len(_MONTHS)
    ]


def _get_date_readings(month: int, day: int, year: int) -> list[tuple[int, int]]:
    # In some regions SEPT9 becomes the first of September 2009.
    return [(month, day), (month, year)] if day == 1 and 1 < year <= 15 else [(month, day)]
