"""Features of a simulated study, against their formulas."""

import numpy as np
import pandas as pd

import methylens


def test_manifest_regions_serve_without_gene_models(study, groups):
    table = methylens.regulation_features(study.methylation, **groups).set_index("gene")
    options = {name: value for name, value in groups.items() if name != "annotation"}
    log_fc = methylens.differential(study.methylation, **options).probes.set_index("probe")[
        "log_fc"
    ]
    body = study.annotation[study.annotation["UCSC_RefGene_Group"] == "Body"]
    means = body["Name"].map(log_fc).groupby(body["UCSC_RefGene_Name"]).mean()
    np.testing.assert_allclose(table["body_log_fc"], means.reindex(table.index), atol=1e-5)


def test_drift_and_skew_equal_their_formulas(study, groups):
    betas = study.methylation.dropna().astype(float)
    links = pd.DataFrame({"probe": betas.index, "gene": "G" + betas.index})
    table = methylens.regulation_features(betas, **groups | {"annotation": links})
    table = table.set_index("gene").loc[links["gene"]]
    a, b = (betas.loc[:, study.samples["tissue"] == name] for name in groups["contrast"])
    low = a[(a.mean(axis=1) + b.mean(axis=1)) / 2 < 1 / 3]
    drift = low.std(axis=1) @ low
    m = np.log2(a.clip(0.001, 0.999) / (1 - a.clip(0.001, 0.999)))
    z = m.sub(m.mean(axis=1), axis=0).div(m.std(axis=1, ddof=0), axis=0)
    shrinkage = (6 - 2) / (6 - 2 + 10)
    for feature, expected in {
        "gene_drift_low_A": shrinkage * m.corrwith(drift, axis=1),
        "gene_skew_A": shrinkage * (z**3).mean(axis=1),
        "gene_sd_A": m.std(axis=1),
    }.items():
        np.testing.assert_allclose(table[feature], expected, atol=1e-4)
