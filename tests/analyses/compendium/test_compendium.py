import gzip
import json
import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from sklearn.impute import KNNImputer

import methylens
from methylens import InputError, build_compendium
from methylens.analyses.compendium import api, checkpoints
from methylens.analyses.compendium import blocks as compendium_blocks
from methylens.io import sample_blocks
from methylens.io.loading import load_methylation
from methylens.preprocess.quantile import match_quantiles, sum_quantiles

PROBES = pd.Index([f"cg{n:08d}" for n in range(400)], name="ID_REF")


def simulate_study(number, samples=20, *, tissue=0, missing=0.01, probes=PROBES):
    """Bimodal betas. A tissue moves a third of the probes."""
    means = np.random.default_rng(0).choice([-3.0, 3.0], (len(probes), 1))
    shift = np.random.default_rng(100 + tissue).choice([-2, 0, 0, 0, 0, 2], (len(probes), 1))
    rng = np.random.default_rng(number)
    betas = (1 / (1 + 2 ** -rng.normal(means + shift, 0.4, (len(probes), samples)))).round(4)
    betas[rng.random(betas.shape) < missing] = np.nan
    return pd.DataFrame(betas, probes, [f"GSM{number}{n:03d}" for n in range(samples)])


def write_series_matrix(table, path, **fields):
    rows = {"!Sample_geo_accession": list(table.columns), "!Sample_title": list(table.columns)}
    lines = [[name, *cells] for name, cells in rows.items()]
    lines += [
        ["!Sample_characteristics_ch1", *[f"{k}: {v}"] * table.shape[1]] for k, v in fields.items()
    ]
    head = "".join("\t".join([name, *map(json.dumps, cells)]) + "\n" for name, *cells in lines)
    body = table.to_csv(sep="\t", na_rep="null")
    with gzip.open(path, "wt") as file:
        file.write(f'!Series_title\t"x"\n{head}!series_matrix_table_begin\n{body}')
        file.write("!series_matrix_table_end\n")
    return path


def read_store(result):
    return anndata.read_zarr(result.path).to_df().T


@pytest.fixture
def out(tmp_path):
    return tmp_path / "pool.zarr"


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"GSE{number}.tsv" for number in (1, 2, 3)]
    for number, path in enumerate(paths, 1):
        simulate_study(number, 30, tissue=number % 2).to_csv(path, sep="\t")
    return paths


def test_store_equals_imputing_and_normalising_all_at_once(files, out):
    pooled = pd.concat([pd.read_csv(path, sep="\t", index_col=0) for path in files], axis=1)
    imputed = KNNImputer(weights=lambda distances: distances**-2.0).fit_transform(pooled.T).T
    unnormalized = read_store(build_compendium(files, out=out, keep_distributions=True))
    np.testing.assert_allclose(unnormalized, imputed, atol=1e-6)
    result = build_compendium(files, out=out, overwrite=True)
    samples = unnormalized.to_numpy().T
    expected = match_quantiles(samples, sum_quantiles(samples) / len(samples)).T
    np.testing.assert_allclose(read_store(result), expected, atol=1e-6)
    np.testing.assert_allclose(result.samples["imputed"], pooled.isna().mean())
    matrix = load_methylation(out)
    assert list(matrix.sample_names) == list(pooled.columns)
    assert list(matrix.feature_names) == list(PROBES)
    assert list(matrix.samples["study"].unique()) == ["GSE1", "GSE2", "GSE3"]
    assert not out.with_name("pool.zarr.unfinished").exists()


def test_same_store_in_any_order_and_on_any_threads(files, out):
    expected = read_store(build_compendium(files, out=out, threads=1))
    for path in files:
        pd.read_csv(path, sep="\t", index_col=0).iloc[::-1, ::-1].to_csv(path, sep="\t")
    reordered = build_compendium(files[::-1], out=out, overwrite=True, threads=2)
    pd.testing.assert_frame_equal(read_store(reordered), expected, check_exact=True)


def test_same_store_on_dask(files, out, tmp_path):
    pytest.importorskip("distributed")
    from clusters import start_cluster

    expected = read_store(build_compendium(files, out=out))
    with start_cluster(tmp_path) as cluster:
        result = build_compendium(files, out=out, overwrite=True, scheduler=cluster.address)
    pd.testing.assert_frame_equal(read_store(result), expected, check_exact=True)


def test_command_pools_geo_series_on_different_scales(run_command, tmp_path, out):
    m_values = np.log2(simulate_study(2) / (1 - simulate_study(2)))
    first = write_series_matrix(
        simulate_study(1), tmp_path / "GSE1_series_matrix.txt.gz", age=30, Sex="F"
    )
    second = write_series_matrix(m_values, tmp_path / "GSE2_series_matrix.txt.gz", tissue="<b>eye")
    status, output = run_command("compendium", first, second, "--out", out, "--keep-distributions")
    assert (status, "40 samples x 400 probes, from 2 of 2 studies" in output) == (0, True)
    data = methylens.read(out)
    assert (data.to_df().T - simulate_study(2)).abs().max().max() < 1e-6
    assert data.obs.loc["GSM1000", ["study", "age", "sex"]].tolist() == ["GSE1", 30, "female"]
    assert list(pd.read_table(tmp_path / "pool-report/studies.tsv")["scale"]) == ["beta", "m"]
    record = json.loads((tmp_path / "pool-report/run.json").read_text())
    assert [len(item["sha256"]) for item in record["inputs"]] == [64, 64]
    assert json.loads(anndata.read_zarr(out).uns["compendium"]["run"])["format"] == 1


def test_bad_studies_are_skipped_with_their_reasons(tmp_path, out):
    cut = write_series_matrix(simulate_study(9), tmp_path / "cut.txt.gz")
    cut.write_bytes(cut.read_bytes()[:-200])
    rng = np.random.default_rng(0)
    bad = {
        "truncated": cut,
        "does not look like methylation": simulate_study(2) * 20_000,
        "are not probes": simulate_study(3).rename(index=lambda name: f"ZNF{name[2:]}"),
        "over 5% missing": simulate_study(4, missing=0.3),
        "only 40 of the 400 probes that most": simulate_study(5, 10)[:40],
        "probes of the compendium": simulate_study(6, 2)[:250],
        "`scale`": simulate_study(7) * 0 + rng.normal(size=(400, 20)),
        "too alike to be": simulate_study(8) * 0 + rng.exponential(0.001, (400, 20)),
    }
    result = build_compendium({"good": simulate_study(1, 40, missing=0), **bad}, out=out)
    studies = result.studies.set_index("study")
    for reason in bad:
        assert studies.loc[reason, "status"] == "skipped"
        assert reason in studies.loc[reason, "reason"]
    assert {n.source for n in result.run.notes if n.action == "warning"} == set(bad)
    assert read_store(result).shape == (400, 40)
    result.save(tmp_path / "report")


def test_missing_fraction_ignores_probes_that_the_study_masked(out):
    table = simulate_study(1, missing=0)
    table[:80] = np.nan
    table.iloc[80:97, 0] = table.iloc[100:115, 1] = np.nan
    result = build_compendium(table, out=out)
    assert result.dropped_samples.to_numpy().tolist() == [["study 1", "GSM1000", "over 5% missing"]]
    assert list(read_store(result).index) == list(PROBES[80:])
    assert result.samples["missing"].iloc[0] == pytest.approx(15 / 320)


def test_probes_that_a_study_lacks_come_from_its_tissue_in_another(out, monkeypatch):
    monkeypatch.setattr(compendium_blocks, "PANEL_SAMPLES", 30)
    monkeypatch.setattr(compendium_blocks, "ADJACENT_SAMPLES", 4)
    monkeypatch.setattr(compendium_blocks, "SKETCH_PROBES", 100)
    truth = simulate_study(3, 10, tissue=1, missing=0)
    studies = {"a": simulate_study(1, 50, tissue=1), "b": simulate_study(2, 90), "c": truth[60:]}
    values = read_store(build_compendium(studies, out=out, keep_distributions=True))
    error = (values[truth.columns] - truth)[:60].abs().mean().mean()
    error_of_means = truth.sub(values.mean(axis=1), axis=0)[:60].abs().mean().mean()
    assert values.notna().all().all()
    assert error < 0.6 * error_of_means


def test_arrays_are_restricted_to_shared_or_listed_probes(out):
    newer = simulate_study(2)[30:].rename(index=lambda name: f"{name}_TC21")
    result = build_compendium([simulate_study(1), newer], out=out)
    assert list(read_store(result).index) == list(PROBES[30:])
    result = build_compendium(
        [simulate_study(1), newer], out=out, probes=PROBES[300:], overwrite=True
    )
    assert list(read_store(result).index) == list(PROBES[300:])


def test_duplicates_are_dropped_and_shared_names_prefixed(out):
    def number_samples(table):
        return table.set_axis([f"s{n}" for n in range(table.shape[1])], axis=1)

    studies = {
        "a": simulate_study(1, 3),
        "b": simulate_study(1, 3) * 0.99,
        "c": number_samples(simulate_study(1, 3)),
        "d": number_samples(simulate_study(2, 2)),
        "e": number_samples(simulate_study(3, 3)),
    }
    result = build_compendium(studies, out=out)
    assert set(result.dropped_samples["reason"]) == {"given already"}
    assert list(result.samples.index[3:]) == ["d:s0", "d:s1", "e:s0", "e:s1", "s2"]


def test_sheet_overrides_the_studies_text(out):
    data = anndata.AnnData(
        simulate_study(1, 3).T, obs=pd.DataFrame({"age": 5}, simulate_study(1, 3).columns)
    )
    before = data.X.copy()
    sheet = pd.DataFrame({"sample": ["GSM1002", "GSM1000"], "Age": [70, None], "organ": "Liver"})
    samples = build_compendium(data, out=out, samples=sheet).samples
    assert list(samples["age"]) == [5, 5, 70]
    assert list(samples["tissue"].fillna("")) == ["liver", "", "liver"]
    np.testing.assert_array_equal(data.X, before)


def test_a_batch_correction_is_recorded_through_pooling_and_collapsing(out, tmp_path):
    names = [f"s{index}" for index in range(12)]
    first, second = (simulate_study(number, 12).set_axis(names, axis=1) for number in (1, 2))
    sheet = pd.DataFrame({"sample": names, "plate": list("ab" * 6), "group": list("xxyy" * 3)})
    corrected = methylens.remove_batch(first, samples=sheet, batch="plate", keep="group")
    build_compendium({"first": corrected, "second": second}, out=out)
    links = pd.DataFrame({"probe": PROBES, "gene": [f"GENE{index // 4}" for index in range(400)]})
    methylens.collapse(out, annotation=links).save(tmp_path / "genes", report=False)
    (record,) = load_methylation(tmp_path / "genes/gene_methylation.tsv").batch_corrections
    assert len(record["batches"]) == 12
    assert (record["batches"]["first:s1"], record["keep"]["group"]["first:s2"]) == ("b", "y")


def test_a_sample_with_shuffled_rows_gets_a_warning(out):
    table = simulate_study(1)
    table["GSM1003"] = table["GSM1003"].to_numpy()[::-1]
    notes = build_compendium(table, out=out).run.notes
    assert [note.items for note in notes if note.action == "warning"] == [("GSM1003",)]


def interrupt_task(monkeypatch, module, name, *, after):
    """Stop the build once, at a call of `name`. Returns the list of its finished calls."""
    task, completed, is_armed = getattr(module, name), [], [True]

    def run_or_interrupt(task_input, *arguments, **shared):
        if len(completed) == after and is_armed[0]:
            raise KeyboardInterrupt
        result = task(task_input, *arguments, **shared)
        completed.append(task_input)
        return result

    monkeypatch.setattr(module, name, run_or_interrupt)
    return completed, is_armed


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (api, "read_study"),
        *((compendium_blocks, n) for n in ("_sketch_block", "_impute_block", "_store_block")),
    ],
)
def test_an_interrupted_build_resumes_without_repeating_work(files, out, monkeypatch, module, name):
    expected = read_store(build_compendium(files, out=out.with_name("whole.zarr")))
    completed, is_armed = interrupt_task(monkeypatch, module, name, after=2)
    with pytest.raises(KeyboardInterrupt):
        build_compendium(files, out=out, threads=1)
    assert not out.exists()
    is_armed[0] = False
    pd.testing.assert_frame_equal(read_store(build_compendium(files, out=out)), expected)
    assert len(completed) == 3


@pytest.mark.parametrize(
    "pattern",
    [
        "betas",
        "*.parquet",
        "record.json",
        "checkpoint.json",
        "*.npz",
        "stored-0.json",
        "0.0",
        ".zarray",
    ],
)
def test_truncated_work_files_are_recomputed(files, out, monkeypatch, pattern):
    expected = read_store(build_compendium(files, out=out.with_name("complete.zarr")))
    _, is_armed = interrupt_task(monkeypatch, compendium_blocks, "_store_block", after=2)
    with pytest.raises(KeyboardInterrupt):
        build_compendium(files, out=out, threads=1)
    is_armed[0] = False
    paths = list(checkpoints.get_work_directory(out).rglob(pattern))
    assert paths
    for path in paths:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    pd.testing.assert_frame_equal(read_store(build_compendium(files, out=out)), expected)


def test_overwrite_never_replaces_an_input(files, out, tmp_path):
    result = build_compendium(simulate_study(9, 4)[:200], out=out)
    expected = read_store(result)
    (tmp_path / "link.zarr").symlink_to(out)
    (out / "sheet.csv").write_text("sample,age\nGSM1000,3\n")
    for studies, sheet in [
        ([out], None),
        ([tmp_path / "link.zarr"], None),
        ([], out / "sheet.csv"),
    ]:
        with pytest.raises(InputError, match="would delete the input"):
            build_compendium([*studies, *files], out=out, samples=sheet, overwrite=True)
    (out / "sheet.csv").unlink()
    pd.testing.assert_frame_equal(read_store(result), expected)


def test_work_for_other_inputs_or_options_is_not_reused(files, out, monkeypatch):
    for change, options in enumerate([{"neighbours": 1}, {}]):
        _, is_armed = interrupt_task(monkeypatch, compendium_blocks, "_store_block", after=2)
        with pytest.raises(KeyboardInterrupt):
            build_compendium(files, out=out, threads=1, overwrite=True)
        is_armed[0] = False
        if change:
            simulate_study(7, 30).to_csv(files[0], sep="\t")
        resumed = read_store(build_compendium(files, out=out, overwrite=True, **options))
        fresh = read_store(build_compendium(files, out=out, overwrite=True, **options))
        pd.testing.assert_frame_equal(resumed, fresh, check_exact=True)


@pytest.mark.parametrize("layout", ["text", "series", "detection", "h5ad", "directory"])
def test_a_large_study_is_read_in_chunks_to_the_same_values(tmp_path, monkeypatch, layout):
    probes = pd.Index([f"cg{n % 5990:08d}_TC1{n // 5990}" for n in range(6000)], name="ID_REF")
    table, path = simulate_study(1, 200, probes=probes), tmp_path / "study.h5ad"
    if layout == "series":
        path = write_series_matrix(table, tmp_path / "study.gz", age=3)
    elif layout == "directory":
        (path := tmp_path / "study").mkdir()
        for index, name in enumerate(table.columns[:66]):
            table[name][300 : index // 64 : -1].to_csv(path / f"{name}.csv")
    elif layout == "h5ad":
        anndata.AnnData(table.T).write_h5ad(path)
    else:
        if layout == "detection":
            table = table.join((table > 0.97).astype(int).add_suffix(" Detection Pval"))
        table.to_csv(path := tmp_path / "study.csv")
    expected = load_methylation(path)
    monkeypatch.setattr(sample_blocks, "MAX_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(sample_blocks, "CHUNK_BYTES", 1000)
    blocks = list(sample_blocks.iterate_methylation_blocks(path, tmp_path))
    np.testing.assert_array_equal(np.hstack([block.values for block in blocks]), expected.values)
    samples = pd.concat([block.samples for block in blocks])
    pd.testing.assert_frame_equal(samples, expected.samples, check_index_type=False)
    assert list(blocks[-1].feature_names) == list(expected.feature_names)
    assert list(tmp_path.iterdir()) == [path]


def test_an_error_deep_in_a_large_study_names_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(sample_blocks, "MAX_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(sample_blocks, "CHUNK_BYTES", 1000)
    table = simulate_study(1, 200, probes=pd.Index([f"cg{n:08d}" for n in range(5000)])).astype(
        object
    )
    table.iloc[4000, 3] = "failed"
    table.to_csv(tmp_path / "study.csv")
    with pytest.raises(InputError, match=r"line 4,002 .*'failed'"):
        list(sample_blocks.iterate_methylation_blocks(tmp_path / "study.csv", tmp_path))


def test_memory_does_not_grow_with_the_samples(tmp_path):
    probes, peaks = pd.Index([f"cg{n:08d}" for n in range(8000)]), []
    for count in (2, 128, 512):
        path = tmp_path / f"{count}.h5ad"
        anndata.AnnData(simulate_study(1, count, probes=probes, missing=0).T).write_h5ad(path)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(compendium_blocks, "SKETCH_PROBES", 100)
            tracemalloc.start()
            build_compendium(path, out=path.with_suffix(".zarr"), threads=1)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_refusals_leave_no_files(run_command, files, tmp_path, out):
    (tmp_path / "notes.txt").write_text("not a matrix\n")
    (tmp_path / "mine.zarr.unfinished").mkdir()
    (tmp_path / "mine.zarr.unfinished/thesis.txt").write_text("mine")
    before = set(tmp_path.rglob("*"))
    for arguments, message in [
        (["--out", out], "STUDIES"),
        ([tmp_path / "absent.tsv", "--out", out], "does not exist"),
        ([tmp_path / "notes.txt", "--out", out], "No study can be used"),
        ([files[0], files[0], "--out", out], "Two studies have one name"),
        ([*files, "--out", tmp_path / "pool.tsv"], "Name it pool.zarr"),
        ([*files, "--out", out, "--max-missing", "5"], "from 0 to 0.5"),
        ([*files, "--out", out, "--report", out / "report"], "side by side"),
        ([*files, "--out", tmp_path / "mine.zarr"], "is not an unfinished build"),
    ]:
        status, output = run_command("compendium", *arguments)
        assert (status, message in output) == (2, True), output
    assert set(tmp_path.rglob("*")) == before


def test_unusable_study_contents_are_refused(out):
    with pytest.raises(InputError, match="No probe is measured"):
        build_compendium(simulate_study(1), out=out, probes=["cg99999999"])
    with pytest.raises(InputError, match=r"No study can be used\.\n.*over 5% missing"):
        build_compendium(simulate_study(1, missing=0.3), out=out)


def test_neither_a_store_nor_a_running_build_is_overwritten(files, out):
    directory = out.with_name("pool.zarr.unfinished")
    (directory / "studies").mkdir(parents=True)
    with (
        FileLock(directory / checkpoints.LOCK_FILENAME),
        pytest.raises(InputError, match="Another run"),
    ):
        build_compendium(files, out=out)
    build_compendium(files, out=out)
    with pytest.raises(InputError, match="exists already"):
        build_compendium(files, out=out)


def test_real_tumours_are_imputed_better_than_by_probe_means(real_data, out):
    truth = pd.read_table(real_data / "cohorts/methped_brain_tumours/beta.tsv.gz", index_col=0)
    masked = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.02)
    imputed = read_store(build_compendium(masked, out=out, keep_distributions=True))
    mean_imputed = masked.T.fillna(masked.mean(axis=1)).T
    assert ((imputed - truth) ** 2).sum().sum() < 0.5 * ((mean_imputed - truth) ** 2).sum().sum()
