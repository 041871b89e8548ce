"""Simulated tumour subtypes, with probes planted that mark each."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from methylens.runtime.errors import check_range
from methylens.runtime.seeds import create_rng
from methylens.simulation.array import simulate_array
from methylens.simulation.gene_sets import simulate_gene_sets
from methylens.simulation.study import Study, write_gzipped_table


def simulate_signature(
    *,
    probes: int = 3_000,
    samples: int | Sequence[int] = (36, 22, 32),
    classes: int = 3,
    markers: int = 12,
    effect: float = 2.0,
    new_samples: int = 30,
    missing: float = 0.005,
    seed: int = 0,
) -> Study:
    """Subtypes, in the column `subtype`, each marked by `markers` probes (0: noise).

    `samples` is each subtype's size, or a total to share evenly among `classes`. `effect` is a
    marker's typical shift in standard deviations. `save` also writes `new_samples` more samples
    from the same subtypes, as `new_methylation` and `new_samples`. `truth` lists the markers.
    """
    rng = create_rng(seed, "simulate signature")
    if isinstance(samples, Sequence):
        classes, labels = len(samples), np.repeat(np.arange(len(samples)), samples)
    else:
        labels = np.arange(samples) % max(classes, 1)
    check_range(classes, "The number of classes", 2, 1_000)
    check_range(markers, "The number of markers for each class", 0, probes // classes)
    training_count = len(labels)
    labels = np.concatenate([rng.permutation(labels), np.arange(new_samples) % classes])
    names = np.array([f"subtype {n + 1:0{len(str(classes))}d}" for n in range(classes)])

    array = simulate_array(max(1, probes // 15), rng, probes=probes)
    m_values = array.draw_m_values(len(labels), rng)
    rows = rng.permutation(probes)[: classes * markers]
    marker_classes = np.repeat(np.arange(classes), markers)
    marker_probes = array.probes.iloc[rows]
    mean, standard_deviation = marker_probes[["mean"]].to_numpy(), marker_probes[["sd"]].to_numpy()
    shift = effect * rng.uniform(0.6, 1.4, mean.shape) * (marker_classes[:, None] == labels)
    m_values[rows] = np.sign(mean) * (1.5 - shift) + (m_values[rows] - mean) / standard_deviation

    betas = array.convert_to_betas(m_values, missing, rng)
    sheet = pd.DataFrame({"subtype": names[labels]}, betas.columns)
    new_betas, new_sheet = betas.iloc[:, training_count:], sheet.iloc[training_count:]
    files = {
        "new_methylation.tsv.gz": lambda path: write_gzipped_table(new_betas, path),
        "new_samples.csv": new_sheet.to_csv,
    }
    return Study(
        methylation=betas.iloc[:, :training_count],
        samples=sheet.iloc[:training_count],
        annotation=array.build_manifest(),
        gene_models=array.transcripts,
        gene_sets=simulate_gene_sets(array.genes, pd.Index(marker_probes["gene"].unique()), rng),
        truth=marker_probes[["gene"]].assign(subtype=names[marker_classes]).reset_index(),
        files=files if new_samples else {},
    )
