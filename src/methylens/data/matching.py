"""Matching two lists of sample names, one to one and never by position."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple

from methylens.runtime.errors import InputError, format_examples

ALIQUOT_RULE = "of several aliquots, the one from the same vial, or else the first by name"

VALUE_LABEL = r"((avg|average)[\s._:-]*)?beta([\s._:-]*values?)?|avg_signal|value|raw_count"
"""What exporting programs add to a sample's name, and the readers remove."""

_AFFIX = re.compile(rf"(?i)^({VALUE_LABEL})[\s._:-]+|[\s._:-]+\(?({VALUE_LABEL}|CpG|processed)\)?$")
_BARCODE = re.compile(
    r"(TCGA)[-._](\w\w)[-._]([A-Z0-9]{4})(?:[-._](\d\d)([A-Z]?)(?:[-._].*)?)?", re.IGNORECASE
)
_FIRST_NORMAL_TYPE = "10"
_FILE_SUFFIXES = re.compile(
    r"(?i)(_CpG(\.meth|\.logit)?(?=\.bedGraph|\.methylKit)|_processed(?=\.csv))?"
    r"(\.(methylkit|gz|bz2|xz|zip|txt|tsv|csv|tab|xlsx|rds|parquet|cov|bed|bedgraph|bedmethyl|bismark|"
    r"modkit|counts|htseq|deduplicated|cpg_report|cpg|level3betas|sesame|methylation_array|rna_seq|"
    r"augmented_star_gene_counts|zero|merged_cpg_evidence))+$"
)


class Barcode(NamedTuple):
    patient: str
    sample_type: str
    vial: str


def parse_barcode(name: str) -> Barcode | None:
    """Parse a TCGA barcode of any length; the fields that it lacks are empty."""
    if (match := _BARCODE.fullmatch(name.upper())) is None:
        return None
    return Barcode("-".join(match.group(1, 2, 3)), match[4] or "", match[5] or "")


def derive_sample_name(file_name: str) -> str:
    """Return the sample that a one-sample file is named after: `S1.bismark.cov.gz` gives `S1`."""
    return _FILE_SUFFIXES.sub("", file_name) or file_name


def match_names(left: Sequence[str], right: Sequence[str], sources: str) -> dict[str, str]:
    """Map each name in `left` that has a match in `right` to that match.

    Equal names match first; then names that R has mangled; then names that differ by a label such
    as `.AVG_Beta`, or in case, punctuation or leading zeros; then GEO accessions; then TCGA
    barcodes of the same patient and sample type.
    """
    pairs = {name: name for name in set(left) & set(right)}
    _match_by_key(_mangle_like_r, left, right, pairs, sources)
    for key in (_remove_affix, _normalize_name, _extract_accession):
        _match_by_key(key, *_get_unmatched(left, right, pairs), pairs, sources)
    _match_barcodes(left, right, pairs)
    return pairs


def _mangle_like_r(name: str) -> str:
    return re.sub(r"^X(?=[\d._])", "", re.sub(r"\W", ".", name))


def _remove_affix(name: str) -> str:
    return _AFFIX.sub("", name, count=1)


def _normalize_name(name: str) -> str:
    unpadded = re.sub(r"^X?0*(?=\d)", "", unicodedata.normalize("NFKC", name))
    unpadded = re.sub(r"^(\d+)\.0$", r"\1", unpadded)  # pandas writes integers beside NaN so.
    # A trailing sign distinguishes samples, as in CD4+ and CD4-.
    return re.sub(r"[\s._-]+(?=.)", ".", unpadded).casefold()


def _extract_accession(name: str) -> str:
    """GEO starts the name of each sample's file with its accession."""
    return re.sub(r"^(GSM\d+)[._-].*", r"\1", name)


def _is_valid_r_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z.][\w.]*", name) is not None


def _get_unmatched(
    left: Iterable[str], right: Iterable[str], pairs: dict[str, str]
) -> tuple[list[str], list[str]]:
    return sorted(set(left) - set(pairs)), sorted(set(right) - set(pairs.values()))


def _group_names(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in sorted(names):
        groups[key(name)].append(name)
    return groups


def _match_by_key(
    key: Callable[[str], str],
    left: Iterable[str],
    right: Iterable[str],
    pairs: dict[str, str],
    sources: str,
) -> None:
    right_groups = _group_names(right, key)
    for shared_key, left_names in _group_names(left, key).items():
        right_names = right_groups.get(shared_key, [])
        names = [*left_names, *right_names]
        has_r_name = any(map(_is_valid_r_name, names))
        if len(left_names) == len(right_names) == 1:
            # One name must be derived from the other: neither of CD4+ and CD4- is.
            is_derived = has_r_name if key is _mangle_like_r else shared_key in names
            if is_derived or key is _normalize_name:
                pairs[left_names[0]] = right_names[0]
        elif right_names and left_names != right_names and has_r_name:
            raise InputError(
                f"The sample names of {sources} collide: {format_examples(left_names)} on one "
                f"side could be {format_examples(right_names)} on the other. Give these samples "
                "the same names in both."
            )


def _match_barcodes(left: Sequence[str], right: Sequence[str], pairs: dict[str, str]) -> None:
    """A barcode that names only the patient stands for the first tumour sample."""
    barcodes = {name: barcode for name in (*left, *right) if (barcode := parse_barcode(name))}
    matched = {barcodes[name][:2] for pair in pairs.items() for name in pair if name in barcodes}
    left_groups, right_groups = (
        _group_names(filter(barcodes.__contains__, names), lambda name: barcodes[name].patient)
        for names in _get_unmatched(left, right, pairs)
    )
    for patient, names in left_groups.items():
        candidates = []
        for name, other in product(names, right_groups.get(patient, [])):
            first, second = barcodes[name], barcodes[other]
            if (sample_type := _get_shared_type(first, second)) is not None:
                is_inexact = first.sample_type != second.sample_type
                candidates.append((is_inexact, sample_type, first.vial != second.vial, name, other))
        used = set()
        for _, sample_type, _, name, other in sorted(candidates):
            if (patient, sample_type) not in matched and name not in pairs and other not in used:
                pairs[name] = other
                used.add(other)
                matched.add((patient, sample_type))


def _get_shared_type(first: Barcode, second: Barcode) -> str | None:
    if first.sample_type == second.sample_type:
        return first.sample_type
    shorter, longer = sorted([first.sample_type, second.sample_type])
    return longer if not shorter and longer < _FIRST_NORMAL_TYPE else None
