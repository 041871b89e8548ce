"""Annotation tables with dictionary-encoded links, which load from the cache many times faster.

In `links`, probe is a row index of `probes`; gene, transcript and region are row indices of the
tables of those names.
"""

import numpy as np
import pandas as pd
import polars as pl

from methylens.annotation.links import REGION_LABELS, label_upstream_distance
from methylens.runtime.arrays import Array

type AnnotationTables = dict[str, pl.DataFrame]

_REGION_RANKS = np.argsort(np.argsort([*REGION_LABELS, "~"])).astype(np.int8)
"""The alphabetical rank of each label, and last that of a missing one."""


def encode_links(tables: AnnotationTables) -> AnnotationTables:
    """Encode the links' names, and sort the links by name.

    Of links with the same probe, gene, transcript and region, that with the nearest TSS is kept.
    """
    links = tables["links"]
    names = {name: links[name].drop_nulls().unique().sort() for name in ("gene", "transcript")}
    names["region"] = pl.Series("region", REGION_LABELS)
    links = links.with_columns(encode_names(links[name], names[name]) for name in names)
    probe, gene, transcript, region = (
        links[name].fill_null(len(names.get(name, ()))).to_numpy() for name in links.columns[:-1]
    )
    keys = [_REGION_RANKS[region], transcript, (probe.astype(np.int64) << 32) + gene]
    distance = links["tss_distance"].fill_null(1 << 40).to_numpy()
    order = np.lexsort([2 * np.abs(distance) + (distance > 0), *keys])
    is_first = np.any([np.diff(key[order], prepend=-1) != 0 for key in keys], axis=0)
    dictionaries = {name: dictionary.to_frame() for name, dictionary in names.items()}
    return {**tables, **dictionaries, "links": links[order[is_first]]}


def encode_names(names: pl.Series, dictionary: pl.Series) -> pl.Series:
    """Return the index of each name in `dictionary`; null stays null."""
    return names.cast(pl.Enum(dictionary)).to_physical().cast(pl.Int32)


def decode_links(tables: AnnotationTables) -> pl.DataFrame:
    """Return the links as `LINK_SCHEMA` has them."""
    links, names = tables["links"], ("gene", "transcript", "region")
    return links.with_columns(tables[name][name].gather(links[name]) for name in names)


def subset_probes(tables: AnnotationTables, keep_mask: pl.Series) -> AnnotationTables:
    """Keep the probes in `keep_mask`, and their links."""
    if keep_mask.all():
        return tables
    links = tables["links"].filter(keep_mask.gather(tables["links"]["probe"]))
    indices = keep_mask.cum_sum().cast(pl.Int32) - 1
    links = links.with_columns(probe=indices.gather(links["probe"]))
    return {**tables, "probes": tables["probes"].filter(keep_mask), "links": links}


def fill_regions_from_distances(links: pl.DataFrame) -> pl.DataFrame:
    """Label encoded links that have only a TSS distance, which cannot tell UTRs from the body."""
    distance = pl.col("tss_distance")
    upstream = label_upstream_distance(distance, REGION_LABELS.index)
    region = pl.when(distance >= 0).then(REGION_LABELS.index("Body")).otherwise(upstream)
    return links.with_columns(pl.col("region").fill_null(region))


def to_pandas(tables: AnnotationTables) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Convert the probes and the links. Equal names share one Python string."""
    probes, links = tables["probes"], tables["links"]
    names = {"probe": probes["probe"].to_numpy()}
    names |= {name: tables[name][name].to_numpy() for name in ("gene", "transcript", "region")}
    link_columns = {
        name: _take_strings(dictionary, links[name]) for name, dictionary in names.items()
    }
    probe_columns = {
        "chrom": _to_shared_strings(probes["chrom"]),
        "position": _to_nullable_integers(probes["position"]),
        "island": _to_shared_strings(probes["island"]),
    }
    index = pd.Index(names["probe"], dtype=object, name="probe")
    return (
        pd.DataFrame(probe_columns, copy=False).set_axis(index),
        pd.DataFrame(
            {**link_columns, "tss_distance": _to_nullable_integers(links["tss_distance"])},
            copy=False,
        ),
    )


def _take_strings(names: Array, indices: pl.Series) -> pd.Series:
    if indices.has_nulls():
        names, indices = np.append(names, np.array([None])), indices.fill_null(len(names))
    values = names.take(indices.to_numpy())
    return pd.Series(values, dtype=object, copy=False)


def _to_shared_strings(column: pl.Series) -> pd.Series:
    dictionary = column.unique().drop_nulls()
    return _take_strings(dictionary.to_numpy(), encode_names(column, dictionary))


def _to_nullable_integers(column: pl.Series) -> pd.Series:
    values, missing = column.fill_null(0).to_numpy(writable=True), column.is_null().to_numpy()
    return pd.Series(pd.arrays.IntegerArray(values, missing), copy=False)
