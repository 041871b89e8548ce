"""The design of each IDAT pair: chosen among the user's manifests, or downloaded by array type."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd

from methylens.analyses.idat.config import MINFI_NOOB, SESAME, IdatConfig
from methylens.annotation.array_design import ArrayDesign, load_array_design
from methylens.config.types import list_sources
from methylens.data.platforms import strip_replicate_suffix
from methylens.io.idat.pairs import IdatPair
from methylens.io.idat.parser import identify_array
from methylens.preprocess.intensities.minfi import has_required_controls
from methylens.quality.sex import find_sex_probes, load_sex_chromosomes
from methylens.remote.resources import ARRAY_TYPES, fetch_resource
from methylens.runtime.errors import InputError
from methylens.runtime.provenance import log_event

MIN_ADDRESS_OVERLAP = 0.9


def select_designs(
    pairs: Sequence[IdatPair], address_counts: Sequence[int], config: IdatConfig
) -> tuple[list[ArrayDesign], list[int]]:
    """Return the designs in use, and the index of each pair's."""
    examples = dict(zip(address_counts[::-1], pairs[::-1], strict=True))
    if config.manifest is None:
        candidates = _fetch_designs(examples, config)
    else:
        tables = map(list_sources, (config.manifest, config.design_mask, config.controls))
        candidates = [load_array_design(*sources) for sources in zip_longest(*tables)]
    matches = {count: _match_design(pair, candidates) for count, pair in examples.items()}
    designs = [design for design in candidates if design in matches.values()]
    for design in designs:
        _check_tables(design, config)
    return designs, [designs.index(matches[count]) for count in address_counts]


def locate_sex_chromosomes(
    design: ArrayDesign, sheet: pd.DataFrame, config: IdatConfig
) -> ArrayDesign:
    """Take the chromosomes from the annotation, if there is one, in place of the manifest's."""
    platform = design.platform if config.manifest is None else None
    if (chromosomes := load_sex_chromosomes(config.quality.annotation, sheet, platform)) is None:
        return design
    is_x, is_y = find_sex_probes(strip_replicate_suffix(design.probe_ids), chromosomes)
    return design.with_sex_chromosomes(is_x, is_y)


def _fetch_designs(examples: dict[int, IdatPair], config: IdatConfig) -> list[ArrayDesign]:
    array_types = set()
    for count, pair in examples.items():
        if (array_type := identify_array(count) or "an unknown array") not in ARRAY_TYPES:
            raise InputError(
                f"{pair.green_path.name} has {count:,} addresses ({array_type}), so it is not one "
                f"of {', '.join(ARRAY_TYPES)}. Give its addresses as `manifest`."
            )
        array_types.add(array_type)
    (design_mask,) = list_sources(config.design_mask) or [None]
    (controls,) = list_sources(config.controls) or [None]
    if len(array_types) > 1 and not (design_mask is None and controls is None):
        raise InputError(
            f"The arrays are {' and '.join(sorted(array_types))}, so `design_mask` and `controls` "
            "need a `manifest` for each type, in the same order."
        )
    fetches_mask = design_mask is None and config.method == SESAME
    return [
        load_array_design(
            fetch_resource(f"{name}-addresses"),
            fetch_resource(f"{name}-mask") if fetches_mask else design_mask,
            fetch_resource(f"{name}-controls") if controls is None else controls,
        )
        for name in sorted(array_types)
    ]


def _match_design(pair: IdatPair, candidates: Sequence[ArrayDesign]) -> ArrayDesign:
    addresses = pair.read_channels()[0].addresses
    shared_counts = [
        int(np.isin(candidate.layout.addresses, addresses, assume_unique=True).sum())
        for candidate in candidates
    ]
    total_counts = [len(addresses) + len(candidate.layout.addresses) for candidate in candidates]
    best = int(np.argmax(np.divide(shared_counts, total_counts)))
    design, shared_count = candidates[best], shared_counts[best]
    design_count, array_type = len(design.layout.addresses), identify_array(len(addresses))
    smaller_count, larger_count = sorted((design_count, len(addresses)))
    # Arrays reuse addresses, so one may contain another's. Only an excerpt may differ in size.
    is_other_array = design_count > len(addresses) or design.platform not in (None, array_type)
    is_complete = array_type is not None and is_other_array
    if shared_count < MIN_ADDRESS_OVERLAP * (larger_count if is_complete else smaller_count):
        raise InputError(
            f"{design.source} is the wrong manifest for {pair.green_path.name} "
            f"({array_type or 'an unknown array'}): it has {design_count:,} addresses, the file "
            f"has {len(addresses):,}, and {shared_count:,} are shared. Give that array's "
            "`manifest`; for mixed arrays, give one for each type."
        )
    return design


def _check_tables(design: ArrayDesign, config: IdatConfig) -> None:
    if config.method == MINFI_NOOB and not has_required_controls(design.layout):
        raise InputError(
            f"{MINFI_NOOB} needs the negative and normalisation controls, which {design.source} "
            f"does not identify. Give a control table as `controls`, or use `method` {SESAME}."
        )
    if len(design.layout.control_addresses) == 0:
        log_event("warning", design.source, "the control metrics need a table as `controls`")
    if config.method == MINFI_NOOB and config.design_mask is not None:
        log_event("warning", design.source, f"`design_mask` is not applied by {MINFI_NOOB}")
    if config.method == SESAME and config.manifest is not None and config.design_mask is None:
        message = "without `design_mask`, probes that map badly or cover a SNP are not masked"
        log_event("warning", design.source, message)
