"""Detection of other species, whose symbols would match human genes only in part."""

import re
from collections.abc import Callable, Sequence

from methylens.runtime.errors import InputError, format_examples

HUMAN_TAXON = "9606"
_SPECIES = {
    "10090": "mouse",
    "10116": "rat",
    "7955": "zebrafish",
    "7227": "fruit fly",
    "6239": "C. elegans",
    "3702": "Arabidopsis",
    "559292": "budding yeast",
    "4896": "fission yeast",
    "284812": "fission yeast",
}
_RODENT_SYMBOL = re.compile(r"[A-Z][a-z][a-z0-9][a-z0-9.-]*|\w+Rik|ENS(?:MUS|RNO)G[\d.]+")
_MIN_NAME_COUNT, _SAMPLE_SIZE, _MAJORITY_FRACTION = 3, 500, 0.7


def create_species_error(name: str, taxon: str, expected_file: str) -> InputError:
    species = f"{_SPECIES[taxon]}, " if taxon in _SPECIES else ""
    return InputError(
        f"{name} is for another species ({species}taxon {taxon}), not human (taxon {HUMAN_TAXON}). "
        f"Give the human file, {expected_file}."
    )


def check_human(genes: Sequence[str], source: str) -> None:
    """Refuse names spelled like mouse genes (Brca1), before they are matched to human ones."""
    if _estimate_fraction(genes, _RODENT_SYMBOL.fullmatch) > _MAJORITY_FRACTION:
        raise InputError(
            f"The genes of {source} ({format_examples(genes)}) are spelled like those of another "
            "species, such as mouse, and the other inputs are human. Map them to human "
            "orthologues; if they are human already, write them in capitals."
        )


def check_same_species(
    genes: Sequence[str], source: str, others: Sequence[str], other_source: str
) -> None:
    """Refuse two lists of which one is spelled like mouse genes and one like human."""
    if _estimate_fraction(others, str.isupper) > _MAJORITY_FRACTION:
        check_human(genes, source)
    if _estimate_fraction(genes, str.isupper) > _MAJORITY_FRACTION:
        check_human(others, other_source)


def _estimate_fraction(names: Sequence[str], predicate: Callable[[str], object]) -> float:
    """Estimate the fraction of `names` that pass `predicate`; 0 if there are too few names."""
    sampled_names = names[:: max(1, len(names) // _SAMPLE_SIZE)]
    if len(sampled_names) < _MIN_NAME_COUNT:
        return 0.0
    return sum(bool(predicate(str(name))) for name in sampled_names) / len(sampled_names)
