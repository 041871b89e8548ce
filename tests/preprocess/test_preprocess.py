import io

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from oracles import run_r
from reference_limma import simulate_m_values, to_betas

import methylens


def simulate_logs(missing):
    rng = np.random.default_rng(0)
    level = rng.normal(size=(800, 1))
    values = level + rng.normal(size=12) * np.sin(level) + rng.standard_t(3, (800, 12)) / 5
    values[rng.random(values.shape) < missing] = np.nan
    genes, samples = [f"G{n}" for n in range(800)], [f"s{n:02d}" for n in range(12)]
    return pd.DataFrame(values.astype(np.float32), genes, samples)


SHEET = pd.DataFrame(
    {"plate": list("aabbbcccaabc"), "kind": list("xy" * 6)}, simulate_logs(0).columns
)


def run_limma_call(call, values, directory):
    values.astype(np.float64).to_csv(directory / "x.csv")
    SHEET.to_csv(directory / "s.csv")
    read = "x <- as.matrix(read.csv('x.csv', row.names=1)); s <- read.csv('s.csv');"
    output = run_r(f"{read} write.csv({call})", package="limma", cwd=directory)
    return pd.read_csv(io.StringIO(output), index_col=0)


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize(("keep", "design"), [(None, "~ 1"), ("kind", "~ kind")])
def test_batch_removal_equals_limma(missing, keep, design, tmp_path):
    values = simulate_logs(missing)
    call = f"removeBatchEffect(x, s$plate, design=model.matrix({design}, s))"
    actual = methylens.remove_batch(values, samples=SHEET, batch="plate", keep=keep)
    np.testing.assert_allclose(actual, run_limma_call(call, values, tmp_path), atol=1e-5)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_loess_equals_limma(missing, tmp_path):
    values = simulate_logs(missing)
    expected = run_limma_call("normalizeCyclicLoess(x)", values, tmp_path)
    np.testing.assert_allclose(methylens.normalise_ratios(values), expected, atol=1e-5)


def test_betas_stay_betas_and_lose_their_batch():
    m_values = simulate_logs(0) + 3 * (SHEET["plate"] == "a")
    corrected = methylens.remove_batch(1 / (1 + 2**-m_values), samples=SHEET, batch="plate")
    assert ((corrected > 0) & (corrected < 1)).all(axis=None)
    means = np.log2(corrected / (1 - corrected)).T.groupby(SHEET["plate"]).mean()
    np.testing.assert_allclose(means.loc["a"], means.loc["b"], atol=1e-3)


@pytest.mark.parametrize(
    ("plates", "message"), [([None, *"a" * 11], "no 'plate' for 's00'"), (range(12), "its own")]
)
def test_unusable_batches_are_refused(plates, message):
    with pytest.raises(methylens.InputError, match=message):
        methylens.remove_batch(simulate_logs(0), samples=SHEET.assign(plate=plates), batch="plate")


def test_each_filter_drops_its_own_probes(tmp_path):
    probes = [f"cg9000000{n}" for n in range(5)]
    betas = pd.DataFrame(0.5, probes, ["a", "b", "c", "d"])
    betas.iloc[0, :2], betas.iloc[1, 0] = np.nan, np.nan
    annotation = pd.DataFrame(
        {"probe": probes, "gene": "G", "chr": ["1", "1", "X", "chrY", "2"], "position": 100}
    )

    def list_remaining(**filters):
        return [probes.index(name) for name in methylens.filter_probes(betas, **filters).index]

    assert list_remaining(max_missing=0.25) == [1, 2, 3, 4]
    assert list_remaining(drop_sex=True, annotation=annotation) == [0, 1, 4]
    assert list_remaining(mask=[probes[4] + "_TC21"]) == [0, 1, 2, 3]
    flags = tmp_path / "mask.tsv"
    flags.write_text(f"probeID\tMASK_general\n{probes[0]}\tFALSE\n{probes[1]}\tTRUE\n")
    assert list_remaining(mask=flags) == [0, 2, 3, 4]
    with pytest.raises(methylens.InputError, match="No probe"):
        list_remaining(mask=probes)
    with pytest.raises(methylens.InputError, match="no chromosomes"):
        list_remaining(drop_sex=True, annotation=annotation[["probe", "gene"]])


def test_samples_absent_from_the_sheet_give_a_warning():
    with pytest.warns(UserWarning, match="dropped.* 3"):
        corrected = methylens.remove_batch(simulate_logs(0), samples=SHEET[:9], batch="plate")
    assert corrected.shape[1] == 9


def test_a_mask_that_matches_nothing_gives_a_warning():
    with pytest.warns(UserWarning, match="none of them in"):
        methylens.filter_probes(to_betas(simulate_m_values(0, 30, 4)), mask=["cg00000029"])


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (methylens.filter_probes, {"mask": ["cg90000001"]}),
        (methylens.remove_batch, {"batch": "plate"}),
        (methylens.normalise_ratios, {}),
    ],
)
def test_an_anndata_gives_an_anndata_with_its_order_and_layers(function, options):
    betas = to_betas(simulate_m_values(0, 60, 6)).iloc[::-1, ::-1].astype(np.float32)
    sheet = pd.DataFrame({"plate": pd.Categorical([1, 2] * 3)}, betas.columns)
    data = AnnData(betas.T, obs=sheet, layers={"raw": betas.T.to_numpy()}, uns={"study": "x"})
    actual = function(data, **options)
    expected = function(betas, **options, **({"samples": sheet} if "batch" in options else {}))
    pd.testing.assert_frame_equal(actual.obs, sheet, check_index_type=False)
    np.testing.assert_allclose(actual.X.T, expected.loc[actual.var_names, sheet.index], atol=1e-6)
    np.testing.assert_array_equal(actual.layers["raw"].T, betas.loc[actual.var_names])
    assert actual.n_vars == len(expected) and actual.uns["study"] == "x"
    np.testing.assert_array_equal(data.X.T, betas)
