"""Signatures: accuracy, calibration and negative controls; speed beside glmnet and scikit-learn."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import methylens
from benchmarks.harness import (
    get_real_data_directory,
    report_ratio,
    report_usage,
    run_command,
    run_program,
)
from benchmarks.trees import PAPER_CLASSES, measure_rmcfs_seconds, simulate_arrays
from methylens.models.svm.linear import score_svm_path
from methylens.validation.folds import create_stratified_folds
from methylens.validation.nested import create_splits

COHORTS = {
    "PAM50": ("tcga_brca_450k_paired", "pam50", 0.70, 0.68),
    "MethPed": ("methped_brain_tumours", "class", 0.985, 0.97),
}
DISTINCT_CLASSES = ["Ependymoma", "MB_SHH", "MB_Gr3", "MB_WNT", "ETMR"]
NESTED_GLMNET = """
suppressMessages(library(glmnet))
data <- read.delim(commandArgs(TRUE), row.names = 1)
x <- as.matrix(data[, -(1:2)]); y <- factor(data$label); set.seed(0)
seconds <- system.time(for (fold in unique(data$fold)) {
  train <- data$fold != fold
  model <- cv.glmnet(x[train, ], y[train], family = "multinomial", alpha = 0.5, nfolds = 4)
  predict(model, x[!train, ], s = "lambda.min", type = "class")
})
cat(seconds[["user.self"]] + seconds[["sys.self"]])
"""


def read_cohort(
    name: str, values: str = "beta.tsv.gz", sheet: str = "samples.tsv"
) -> tuple[pd.DataFrame, pd.DataFrame]:
    directory = get_real_data_directory() / "cohorts" / name
    read_table = partial(pd.read_csv, sep="\t", index_col=0)
    return read_table(directory / values), read_table(directory / sheet)


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """The CPU time of one call, with one BLAS thread."""
    with threadpool_limits(1):
        start = time.process_time()
        function()
        return time.process_time() - start


def bench_accuracy(directory: Path) -> None:
    for name, (cohort, label, *targets) in COHORTS.items():
        betas, sheet = read_cohort(cohort)
        for limit, target in zip((None, 20), targets, strict=True):
            options = {"samples": sheet, "label": label, "max_probes": limit}
            scores = [methylens.find_signature(betas, seed=n, **options).mcc for n in range(3)]
            verdict = "met" if np.mean(scores) >= target else "MISSED"
            print(
                f"{name}, {limit or 'any number of'} probes: held-out MCC {np.mean(scores):.4f} "
                f"from {np.round(scores, 3).tolist()} (target {target}, {verdict})",
                flush=True,
            )


def bench_noise(directory: Path) -> None:
    for protocol, copy_count, run_count in (("nested", 1, 20), ("nested", 2, 10), ("paper", 1, 2)):
        rows = []
        for seed in range(run_count):
            study = methylens.simulate("signature", probes=10_000, samples=60, markers=0, seed=seed)
            betas, sheet = (
                pd.concat([table.add_suffix(f"-{n}", axis) for n in range(copy_count)], axis=axis)
                for table, axis in ((study.methylation, 1), (study.samples, 0))
            )
            options = {"label": "subtype", "protocol": protocol, "shuffles": 0, "seed": seed}
            rows.append(methylens.find_signature(betas, samples=sheet, **options).score())
        scores = pd.DataFrame(rows)
        print(
            f"Noise, 60 x 10,000, each array {copy_count}x, {protocol}: mean MCC "
            f"{scores['mcc'].mean():.3f}; interval above 0 in {(scores['mcc_low'] > 0).sum()} of "
            f"{run_count} runs",
            flush=True,
        )


def bench_missing_probes(directory: Path) -> None:
    """Each fifth of a cohort is called by a model of the rest, with some of its probes removed."""
    for name, (cohort, label, *_) in COHORTS.items():
        betas, sheet = read_cohort(cohort)
        labels = sheet[label].dropna()
        labels = labels[labels.index.isin(betas.columns)]
        calls: dict[float, list[pd.DataFrame]] = {0: [], 0.17: [], 0.6: []}
        folds = create_stratified_folds(pd.factorize(labels)[0], 5, 0)
        for fold, train, test in create_splits(folds):
            training_sheet = labels.iloc[train].to_frame()
            model = methylens.find_signature(betas, samples=training_sheet, label=label).model
            order = np.random.default_rng(fold).permutation(model.probes)
            for fraction, tables in calls.items():
                new_betas = betas[labels.index[test]].drop(order[: round(fraction * len(order))])
                tables.append(model.predict(new_betas).predictions)
        for fraction, tables in calls.items():
            print_calls(f"{name}, {fraction:.0%} of probes removed", pd.concat(tables), labels)


def bench_unseen_classes(directory: Path) -> None:
    """Each MethPed class is predicted by a model that was trained without it."""
    betas, sheet = read_cohort("methped_brain_tumours")
    find_signature = partial(methylens.find_signature, betas, label="class")
    table = find_signature(samples=sheet).novelty.set_index("class")
    table["estimated_calls"] = (table["n_samples"] * (1 - table["rejected_when_omitted"])).round()
    table["calls"] = [
        find_signature(samples=sheet[sheet["class"] != name])
        .model.predict(betas, samples=sheet[sheet["class"] == name])
        .called.sum()
        for name in table.index
    ]
    print(table[["n_samples", "calls", "estimated_calls", "called_when_known"]].to_string())
    for description, rows in (("Distinct", table.loc[DISTINCT_CLASSES]), ("All", table)):
        print(f"{description} classes: {rows['calls'].sum()} of {rows['n_samples'].sum()} called")


def bench_other_cohort(directory: Path) -> None:
    """The MethPed model on a series with 62 of its probes, and cell types across GEO series."""
    betas, sheet = read_cohort("methped_brain_tumours")
    new_betas, new_sheet = read_cohort("gse85212_medulloblastoma_paired")
    labels = "MB_" + new_sheet["subgroup"].dropna().str.replace("Group", "Gr")
    find_signature = partial(methylens.find_signature, betas, samples=sheet, label="class")
    model = find_signature().model
    print_calls("Default", model.predict(new_betas).predictions, labels)
    print_calls("--min-coverage 0", model.predict(new_betas, min_coverage=0).predictions, labels)
    result = find_signature(test=new_betas, test_samples=labels.rename("class").to_frame())
    print_calls("Trained with --test", result.test_predictions, labels)

    (betas, sheet), (new_betas, new_sheet) = (
        read_cohort("geo_cell_types_train_test", f"beta_{name}.tsv.gz", f"samples_{name}.tsv.gz")
        for name in ("train", "test")
    )
    sheet, labels = sheet[sheet["cell_type"] != "astrocytes"], new_sheet["cell_type"]
    model = methylens.find_signature(betas, samples=sheet, label="cell_type").model
    table, is_known = model.predict(new_betas).predictions, labels.isin(model.classes)
    print_calls("Cell types, known classes", table, labels[is_known])
    print_calls("Cell types, unseen class", table, labels[~is_known])


def print_calls(description: str, table: pd.DataFrame, labels: pd.Series) -> None:
    table = table[table["sample"].isin(labels.index)]
    called = table[table["reason"].isna()]
    accuracy = (called["predicted"] == called["sample"].map(labels)).mean()
    details = f", mean probability {called['probability'].mean():.3f}, accuracy {accuracy:.3f}"
    print(f"{description}: {len(called)} of {len(table)} called{details * bool(len(called))}")


def compile_kernels() -> None:
    study = methylens.simulate("signature", probes=200)
    methylens.find_signature(study.methylation, samples=study.samples, label="subtype")


def bench_glmnet(directory: Path) -> None:
    """Five outer and four inner folds on both sides, in CPU time on one thread."""
    betas, sheet = read_cohort("tcga_brca_450k_paired")
    labels = sheet.loc[betas.columns, "pam50"]
    folds = create_stratified_folds(pd.factorize(labels)[0], 5, 0)
    table = pd.DataFrame({"label": labels, "fold": folds}).join(betas.T)
    table.to_csv(directory / "pam50.tsv", sep="\t")
    (directory / "nested.R").write_text(NESTED_GLMNET)
    peer_seconds = float(run_program("Rscript", directory / "nested.R", directory / "pam50.tsv"))
    compile_kernels()
    seconds = measure_cpu_seconds(
        lambda: methylens.find_signature(betas, samples=sheet, label="pam50", threads=1)
    )
    report_ratio("Default signature, PAM50", seconds, "nested cv.glmnet", peer_seconds, 10)


def bench_many_classes(directory: Path) -> None:
    """94 principal components of 2,801 tumours in 91 classes, in CPU time on one thread."""
    from sklearn.metrics import matthews_corrcoef
    from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
    from sklearn.svm import SVC

    x, sheet = read_cohort("gse90496_principal_components", "scores.tsv.gz", "samples.tsv.gz")
    betas, label, mccs = 0.5 + x / (2.1 * x.abs().max(axis=None)), "methylation_class", []
    y = pd.factorize(sheet.loc[x.columns, label])[0]

    def run_methylens() -> None:
        mccs.append(methylens.find_signature(betas, samples=sheet, label=label, threads=1).mcc)

    def run_peer() -> None:
        search = GridSearchCV(SVC(kernel="linear"), {"C": [0.001, 0.01, 0.1]}, cv=4)
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        mccs.append(matthews_corrcoef(y, cross_val_predict(search, x.to_numpy().T, y, cv=folds)))

    compile_kernels()
    seconds, peer_seconds = map(measure_cpu_seconds, (run_methylens, run_peer))
    description = f"Default signature, 91 classes (MCC {mccs[0]:.4f})"
    report_ratio(description, seconds, f"nested linear SVC (MCC {mccs[1]:.4f})", peer_seconds, 0.5)


def bench_svm_curve(directory: Path) -> None:
    """One fold of the curve. scikit-learn is timed on some of the sizes and scaled up."""
    from sklearn.preprocessing import minmax_scale
    from sklearn.svm import SVC

    x, y = simulate_arrays(PAPER_CLASSES, 19_692)
    _, train, test = create_splits(create_stratified_folds(y, 10, 0))[0]
    sizes, scaled = list(range(10, x.shape[1], 10)), minmax_scale(x.astype(np.float64))

    def fit_on_features() -> None:
        for size in sizes[25::50]:
            SVC(kernel="linear").fit(scaled[train, :size], y[train]).predict(scaled[test, :size])

    def fit_on_gram() -> None:
        gram = np.zeros((len(x), len(train)))
        for size in sizes:
            gram += scaled[:, size - 10 : size] @ scaled[train, size - 10 : size].T
            SVC(kernel="precomputed").fit(gram[train], y[train]).predict(gram[test])

    compile_kernels()
    seconds = measure_cpu_seconds(
        lambda: list(score_svm_path(x[train], y[train], x[test], sizes, 3))
    )
    description = "SVM curve in steps of 10, 204 x 19,692, one fold"
    peer_seconds = measure_cpu_seconds(fit_on_features) * len(sizes) / len(sizes[25::50])
    report_ratio(description, seconds, "scikit-learn", peer_seconds, 100)
    peer_seconds = measure_cpu_seconds(fit_on_gram)
    report_ratio(description, seconds, "scikit-learn on a growing Gram matrix", peer_seconds, 3)


def bench_whole_study(directory: Path) -> None:
    """The command, from gzipped text to the report, against one rmcfs ranking on two threads."""
    usages = {}
    for size, probes in (("small", 200), ("large", 42_383)):
        study = methylens.simulate("signature", probes=probes, samples=PAPER_CLASSES, missing=0)
        files = study.save(directory / size)
        for ranker in ("auto", "mcfs"):
            usages[ranker] = run_command(
                *("signature", files["methylation"], "--samples", files["samples"]),
                *("--label", "subtype", "--ranker", ranker, "--out", directory / size / ranker),
            )
    y = pd.factorize(study.samples["subtype"])[0]
    peer_seconds = measure_rmcfs_seconds(study.methylation.to_numpy().T, y, directory, threads=2)
    for ranker, usage in usages.items():
        description = f"signature --ranker {ranker}, nested, 204 x 42,383"
        report_usage(description, usage, "2 GB")
        report_ratio(description, usage.seconds, "one rmcfs ranking", peer_seconds, 3)
