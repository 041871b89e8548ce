"""Functional clusters of genes, after DAVID's gene classification (Huang et al. 2007)."""

import numpy as np
import pandas as pd
from scipy import sparse

from methylens.runtime.arrays import Array, IntArray
from methylens.runtime.parallel import split_range

MIN_KAPPA, MIN_SHARED_TERMS, MIN_GENES, MERGE_OVERLAP = 0.35, 4, 4, 0.5
MAX_TERM_SIZE = 1000
"""Terms with more genes, such as "binding", would relate any two poorly known genes."""
MAX_CLUSTERED_GENES = 3000
"""As in DAVID. Longer lists hold so much of the genome that their clusters merge."""
MAX_NAMED_TERMS = 10
_BLOCK_SIZE = 256
_COLUMNS = {"score": float, "size": int, "n_terms": int, "terms": object, "genes": object}


def build_cluster_table(
    terms: pd.DataFrame, membership: sparse.csr_array, genes: pd.Index
) -> pd.DataFrame:
    """Clusters of the listed `genes`, best first. `membership` is `terms` by `genes`.

    A cluster's terms are those that at least half of its genes hold (or else the most), and its
    score is their mean -log10 p. Of a long list, the genes whose terms score best are clustered.
    """
    is_specific = ((terms["size"] <= MAX_TERM_SIZE) & (terms["overlap"] > 0)).to_numpy()
    names, log10_p = terms["name"].to_numpy()[is_specific], terms["log10_p"].to_numpy()[is_specific]
    profiles = membership[is_specific].T.tocsr()
    if len(genes) > MAX_CLUSTERED_GENES:
        mean_log10_p = profiles @ log10_p / np.maximum(np.diff(profiles.indptr), 1)
        selected_indices = np.sort(np.argsort(mean_log10_p, kind="stable")[:MAX_CLUSTERED_GENES])
        profiles, genes = profiles[selected_indices], genes[selected_indices]
    rows = []
    for members in cluster_genes(profiles):
        gene_counts = np.bincount(profiles[members].indices)
        term_indices = np.flatnonzero(gene_counts >= min(len(members) / 2, int(gene_counts.max())))
        description = "; ".join(names[term_indices[:MAX_NAMED_TERMS]])
        score = abs(log10_p[term_indices].mean())
        rows.append((score, len(members), len(term_indices), description, ";".join(genes[members])))
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
    table = table.sort_values(["score", "genes"], ascending=[False, True], ignore_index=True)
    table.insert(0, "cluster", np.arange(1, len(table) + 1))
    return table


def cluster_genes(profiles: sparse.csr_array) -> list[IntArray]:
    """The rows of each cluster, from a Boolean matrix of genes by terms. Clusters may overlap.

    A gene and its related genes are a seed if there are at least four, and more than half of their
    pairs are related. Seeds merge until no two share half the genes of the smaller.
    """
    eligible_indices = np.flatnonzero(np.diff(profiles.indptr) >= MIN_SHARED_TERMS)
    if len(eligible_indices) < MIN_GENES:
        return []
    related = _find_related_genes(profiles[eligible_indices])
    clusters = _merge_seeds(_find_seeds(related))
    return [eligible_indices[_get_bit_indices(cluster)] for cluster in clusters]


def _find_related_genes(profiles: sparse.csr_array) -> Array:
    """Each gene's related genes and itself, as a row of bits.

    For genes with a and b of T terms, s of them shared, Cohen's kappa is
    2 (s T - a b) / ((a + b) T - 2 a b).
    """
    gene_count, term_count = profiles.shape
    counts = profiles.astype(np.int32)
    by_term = counts.T.tocsr()
    sizes = np.diff(counts.indptr).astype(np.int64)
    width = -(-gene_count // 64) * 64
    bits = np.empty((gene_count, width // 8), np.uint8)
    for block in split_range(gene_count, _BLOCK_SIZE):
        shared = (counts[block] @ by_term).tocoo()
        shares_terms = shared.data >= MIN_SHARED_TERMS
        rows, columns = shared.row[shares_terms], shared.col[shares_terms]
        a, b = sizes[block][rows], sizes[columns]
        numerators = 2 * (shared.data[shares_terms].astype(np.int64) * term_count - a * b)
        is_related = numerators >= MIN_KAPPA * ((a + b) * term_count - 2 * a * b)
        flags = np.zeros((shared.shape[0], width), bool)
        flags[rows[is_related], columns[is_related]] = True
        bits[block] = np.packbits(flags, axis=1)
    return bits.view(np.uint64)


def _find_seeds(related: Array) -> Array:
    """The distinct rows of `related` that qualify as seeds, the largest first."""
    sizes = _count_bits(related)
    seeds, seen = [], set()
    for gene in np.argsort(-sizes, kind="stable")[: (sizes >= MIN_GENES).sum()]:
        group, size = related[gene], sizes[gene]
        if (key := group.tobytes()) not in seen:
            seen.add(key)
            ordered_pairs = _count_bits(related[_get_bit_indices(group)] & group).sum() - size
            if 2 * ordered_pairs > size * (size - 1):
                seeds.append(gene)
    return related[seeds]


def _merge_seeds(seeds: Array) -> Array:
    clusters, sizes, count = np.empty_like(seeds), np.empty(len(seeds), np.int64), 0
    for seed in seeds:
        while count:
            smaller_sizes = np.minimum(sizes[:count], _count_bits(seed))
            overlap = _count_bits(clusters[:count] & seed) / smaller_sizes
            if overlap[best := overlap.argmax()] < MERGE_OVERLAP:
                break
            seed = seed | clusters[best]
            count -= 1
            clusters[best], sizes[best] = clusters[count], sizes[count]
        clusters[count], sizes[count] = seed, _count_bits(seed)
        count += 1
    return clusters[:count]


def _count_bits(bits: Array) -> IntArray:
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)


def _get_bit_indices(bits: Array) -> IntArray:
    return np.flatnonzero(np.unpackbits(bits.view(np.uint8)))
