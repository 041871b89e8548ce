"""Monte Carlo feature selection, the forest and RIPPER against rmcfs, scikit-learn and Weka.

METHYLENS_RMCFS_RSCRIPT names an Rscript that has rmcfs; by default it is the one on the path.
"""

import math
import os
import re
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import (
    WEKA_JAR,
    UnavailableError,
    get_real_data_directory,
    measure_seconds,
    report_ratio,
    run_program,
)
from methylens.models.rules.ripper import fit_ripper, predict_rule_probabilities
from methylens.models.tree.forest import fit_forest, predict_forest_probabilities
from methylens.runtime.parallel import SERIAL, Workers
from methylens.selection.mcfs.importance import compute_mcfs_importance
from methylens.simulation.signature import simulate_signature
from methylens.validation.folds import create_stratified_folds
from methylens.validation.nested import create_splits

PAPER_CLASSES = (78, 46, 80)
ONE_THREAD = Workers(threads=1)

RANGER = (
    "library(ranger); x <- matrix(readBin('x.bin', 'double', {size}), {samples});"
    "colnames(x) <- seq_len(ncol(x)); s <- read.table('y.txt'); y <- calls <- factor(s$V1);"
    "seconds <- replicate(2, system.time(for (fold in 0:4) {{ test <- s$V2 == fold;"
    "fit <- ranger(x=x[!test, ], y=y[!test], num.trees=100, mtry={max_features}, "
    "num.threads={threads}, oob.error=FALSE);"
    "calls[test] <<- predict(fit, x[test, ], num.threads={threads})$predictions"
    "}})[['elapsed']]); cat(min(seconds), mean(calls == y))"
)

RMCFS = """
options(java.parameters = "-Xmx4g")
suppressMessages(library(rmcfs))
assignInNamespace("get.JavaVersion", function() 11, "rmcfs")
x <- matrix(readBin("x.bin", "double", {size}), {samples})
data <- data.frame(x, class = readLines("y.txt"))
for (projections in c({few}, {few}, {many})) {{
  found <- mcfs(class ~ ., data, projections = projections, cutoffMethod = "mean",
    cutoffPermutations = 0, buildID = FALSE, finalRuleset = FALSE, finalCV = FALSE, seed = 1,
    threadsNumber = {threads})
  cat("\\nseconds", as.numeric(found$exec_time, units = "secs"), "\\n")
}}
"""


def measure_rmcfs_seconds(
    x, y, directory: Path, *, projections: int = 300, threads: int = 1
) -> float:
    """Seconds for one default rmcfs ranking of `x`, scaled up from a run of `projections`.

    A short run warms Java up, and a second one measures the fixed cost, which is not scaled.
    Starting R, exporting the data, the cut-off and the graph are left out, in rmcfs's favour.
    """
    rscript = os.environ.get("METHYLENS_RMCFS_RSCRIPT", "Rscript")
    if "TRUE" not in run_program(rscript, "-e", "cat(nzchar(system.file(package = 'rmcfs')))"):
        raise UnavailableError("set METHYLENS_RMCFS_RSCRIPT to an Rscript that has rmcfs")
    np.asarray(x, np.float64).round(4).T.tofile(directory / "x.bin")
    (directory / "y.txt").write_text("".join(f"c{label}\n" for label in y))
    few = max(10, projections // 10)
    script = RMCFS.format(size=x.size, samples=len(x), few=few, many=projections, threads=threads)
    (directory / "rank.R").write_text(script)
    output = run_program(rscript, "rank.R", cwd=directory)
    _, short, long = map(float, re.findall(r"^seconds (\S+)", output, re.MULTILINE))
    total_count = 100 * math.sqrt(x.shape[1])
    unit_seconds = (long - short) / (projections - few)
    print(f"rmcfs: {projections:,} of {total_count:,.0f} timed, {200 * unit_seconds:.2f} ms a tree")
    return long + unit_seconds * (total_count - projections)


def bench_mcfs(directory):
    x, y = simulate_arrays(PAPER_CLASSES, 5_000)
    compute_mcfs_importance(x, y, offers=1)
    measured = measure_seconds(
        lambda: compute_mcfs_importance(x, y, workers=ONE_THREAD), repeats=1, warm=False
    )
    report_ratio(
        "MCFS, 204 x 5,000, one thread",
        measured,
        "rmcfs",
        measure_rmcfs_seconds(x, y, directory),
        40,
    )


def bench_mcfs_agreement(directory):
    x, y, probes = _load_cohort("methped_brain_tumours", "class")
    reference = pd.read_csv(
        get_real_data_directory() / "reference/rmcfs_methped.tsv", sep="\t", index_col=0
    )
    agreement = reference.corrwith(
        pd.Series(compute_mcfs_importance(x, y).scores, probes), method="spearman"
    )
    print(f"MethPed, Spearman with two rmcfs runs: {agreement.round(3).tolist()} (target 0.93)")


def bench_forest(directory):
    from sklearn.ensemble import RandomForestClassifier

    x, y = simulate_arrays(PAPER_CLASSES, 750)
    peer = RandomForestClassifier(criterion="entropy", max_features=10, random_state=0)
    peer_measured = {
        "scikit-learn": measure_seconds(
            lambda: _predict_held_out(x, y, lambda x, y, new: peer.fit(x, y).predict(new)),
            repeats=1,
        ),
        "Weka": _run_weka("trees.RandomForest", x, y, directory, "-I", 100)[0],
    }
    measured = measure_seconds(lambda: _predict_held_out(x, y, _predict_with_forest))
    for name, seconds in peer_measured.items():
        report_ratio("Forest, 10-fold, 204 x 750, one thread", measured, name, seconds, 10)


def bench_forest_ranger(directory):
    """Both grow 100 trees with log2(d) + 1 candidate features. R's start-up is left out."""
    x, y, _ = _load_cohort("tcga_brca_450k_paired", "pam50")
    x.astype(np.float64).T.tofile(directory / "x.bin")
    np.savetxt(directory / "y.txt", np.column_stack([y, create_stratified_folds(y, 5, 0)]), "%d")
    sizes = {"size": x.size, "samples": len(x), "max_features": x.shape[1].bit_length()}
    for threads in (1, 2):
        output = run_program(
            "Rscript", "-e", RANGER.format(threads=threads, **sizes), cwd=directory
        )
        peer, peer_accuracy = map(float, output.split())
        forest = partial(_predict_with_forest, workers=Workers(threads))
        predict = partial(_predict_held_out, x, y, forest, 5)
        description = f"Forest, 5-fold, PAM50, {threads} threads"
        report_ratio(description, measure_seconds(predict), "ranger", peer, 5)
    print(f"Accuracy: methylens {np.mean(predict() == y):.3f}, ranger {peer_accuracy:.3f}")


def bench_ripper(directory):
    x, y = simulate_arrays(PAPER_CLASSES, 5_000)
    # Weka also fits all the samples when it cross-validates.
    measured = measure_seconds(
        lambda: (_predict_held_out(x, y, _predict_with_ripper), fit_ripper(x, y))
    )
    peer = _run_weka("rules.JRip", x, y, directory)[0]
    report_ratio("RIPPER, 10-fold, 204 x 5,000, one thread", measured, "Weka JRip", peer, 10)


def bench_ripper_accuracy(directory):
    """Held-out accuracy and rule count, as means over the same 10 folds."""
    for name, column in (("methped_brain_tumours", "class"), ("tcga_brca_450k_paired", "pam50")):
        x, y, _ = _load_cohort(name, column)
        x = x[:, :: 1 + x.shape[1] // 1_000]
        measured, peer_measured = [], []
        for fold, train, test in create_splits(create_stratified_folds(y, 10, 0)):
            rules = fit_ripper(x[train], y[train], seed=fold)
            accuracy = predict_rule_probabilities(rules, x[test]).argmax(1) == y[test]
            measured.append((accuracy.mean(), len(rules.counts)))
            held_out = _write_arff(directory / "test.arff", x[test], y[test])
            output = _run_weka(
                "rules.JRip", x[train], y[train], directory, "-T", held_out, "-S", fold
            )[1]
            accuracy = int(re.findall(r"Correctly Classified Instances +(\d+)", output)[-1])
            peer_measured.append(
                (accuracy / len(test), int(re.findall(r"Rules : (\d+)", output)[0]))
            )
        for tool, runs in (("methylens", measured), ("Weka JRip", peer_measured)):
            accuracy, rules = np.mean(runs, axis=0)
            print(f"{name}, {x.shape[1]} probes, {tool}: {accuracy:.1%} correct, {rules:.1f} rules")


def bench_many_classes(directory):
    x, y = simulate_arrays(1_000, 2_000, classes=30, missing=0.1)
    for name, fit in (
        ("MCFS", compute_mcfs_importance),
        ("forest", fit_forest),
        ("RIPPER", fit_ripper),
    ):
        fit(x[:, :4], y)
        started = time.perf_counter()
        fit(x, y)
        seconds = time.perf_counter() - started
        print(f"{name}, 1,000 x 2,000, 30 classes, 10% missing, one thread: {seconds:.2f} s")


def simulate_arrays(samples, probes, classes=3, missing=0.0):
    study = simulate_signature(
        probes=probes, samples=samples, classes=classes, missing=missing, new_samples=0
    )
    return _to_arrays(study.methylation, study.samples["subtype"])[:2]


def _load_cohort(name, column):
    directory = get_real_data_directory() / "cohorts" / name
    betas, sheet = (
        pd.read_csv(directory / file, sep="\t", index_col=0)
        for file in ("beta.tsv.gz", "samples.tsv")
    )
    return _to_arrays(betas, sheet[column].dropna())


def _to_arrays(betas, labels):
    labels = labels[labels.index.isin(betas.columns)]
    x = np.ascontiguousarray(betas[labels.index].T, np.float32)
    return x, np.unique(labels, return_inverse=True)[1], betas.index


def _predict_held_out(x, y, fit_and_predict, fold_count=10):
    predicted = np.empty_like(y)
    for _, train, test in create_splits(create_stratified_folds(y, fold_count, 0)):
        predicted[test] = fit_and_predict(x[train], y[train], x[test])
    return predicted


def _predict_with_forest(x, y, new, workers=SERIAL):
    return predict_forest_probabilities(fit_forest(x, y, workers=workers), new).argmax(1)


def _predict_with_ripper(x, y, new):
    return predict_rule_probabilities(fit_ripper(x, y), new).argmax(1)


def _run_weka(classifier, x, y, directory, *options):
    """Seconds for a run of Weka, 10-fold by default and with start-up, and what it prints."""
    if not WEKA_JAR.exists():
        raise UnavailableError("Weka is not installed")
    data = _write_arff(directory / "data.arff", x, y)
    program = ("java", "-cp", WEKA_JAR, f"weka.classifiers.{classifier}", "-t", data)
    started = time.perf_counter()
    output = run_program(*program, *options)
    return time.perf_counter() - started, output


def _write_arff(path, x, y):
    header = ["@relation data", *(f"@attribute f{index} numeric" for index in range(x.shape[1]))]
    header += [f"@attribute class {{{','.join(map(str, np.unique(y)))}}}", "@data\n"]
    rows = pd.DataFrame(x).assign(label=y).to_csv(header=False, index=False, na_rep="?")
    path.write_text("\n".join(header) + rows)
    return path
