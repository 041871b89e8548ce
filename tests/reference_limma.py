"""limma as the oracle of the linear models, and simulated methylation to test them on."""

import io

import numpy as np
import pandas as pd
from oracles import run_r


def run_limma(m_values, sheet, formula, directory, tested_count=1):
    """limma's table for the last `tested_count` coefficients of `formula`."""
    m_values[sheet.index].to_numpy(np.float64).tofile(directory / "m")
    sheet.to_csv(directory / "sheet.csv")
    output = run_r(
        f"s <- read.csv('sheet.csv'); m <- readBin('m', 'double', {m_values.size});"
        "m <- matrix(m, ncol=nrow(s), byrow=TRUE); m[is.nan(m)] <- NA;"
        f"d <- model.matrix({formula}, s); fit <- eBayes(lmFit(m, d));"
        f"write.csv(topTable(fit, ncol(d) - {tested_count}:1 + 1, Inf, sort.by='none'))",
        package="limma",
        cwd=directory,
    )
    table = pd.read_csv(io.StringIO(output), index_col=0).set_axis(m_values.index)
    return table.rename(columns={"logFC": "log_fc", "F": "f", "P.Value": "p", "adj.P.Val": "q"})


def assert_equal_to_limma(result, expected):
    actual = result.probes.set_index("probe").loc[expected.index]
    for column in expected.columns.intersection(["log_fc", "t", "f", "p", "q"]):
        assert actual[column].isna().equals(expected[column].isna())
        tolerance = 0 if column in "pq" else 1e-10
        np.testing.assert_allclose(actual[column], expected[column], rtol=1e-6, atol=tolerance)


def to_m_values(betas):
    clipped = betas.astype(np.float32).astype(np.float64).clip(0.001, 0.999)
    return np.log2(clipped / (1 - clipped))


def to_betas(m_values):
    """A DataFrame of betas, with names whose order is that of the rows and columns."""
    probes = [f"cg9{index:07d}" for index in range(len(m_values))]
    return pd.DataFrame(1 / (1 + 2.0**-m_values), probes, name_samples(m_values.shape[1]))


def name_samples(count):
    return [f"s{index:03d}" for index in range(count)]


def build_sheet(**columns):
    sheet = pd.DataFrame(columns)
    return sheet.set_axis(name_samples(len(sheet)))


def simulate_m_values(seed, probe_count, sample_count):
    """Independent noise, with a mean and a variance for each probe."""
    rng = np.random.default_rng([seed, 1])
    deviations = 0.4 * np.sqrt(8 / rng.chisquare(8, (probe_count, 1)))
    noise = deviations * rng.normal(size=(probe_count, sample_count))
    return rng.choice([-3.0, 0.0, 3.0], (probe_count, 1)) + noise
