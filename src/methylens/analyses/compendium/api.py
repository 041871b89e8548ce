"""`compendium`: many studies as one checked, imputed and normalised store."""

import re
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from methylens.analyses.compendium import blocks, checkpoints
from methylens.analyses.compendium.config import CompendiumConfig
from methylens.analyses.compendium.labels import LABELS, parse_labels
from methylens.analyses.compendium.plan import build_plan
from methylens.analyses.compendium.result import (
    CompendiumResult,
    build_study_table,
    collect_corrections,
    compute_beta_densities,
    log_exclusions,
    write_store_metadata,
)
from methylens.analyses.compendium.studies import CHECKPOINT_FILENAME, StudyInput, read_study
from methylens.annotation.builds import check_same_build
from methylens.config.base import document_parameters
from methylens.config.context import RunContext, start_run
from methylens.config.types import Scheduler, Source, Sources
from methylens.data.matching import match_names
from methylens.data.matrix import check_unique_samples
from methylens.data.platforms import strip_replicate_suffix
from methylens.io.files import resolve_path
from methylens.io.sample_sheets import load_sample_sheet
from methylens.io.tables import is_path, read_list
from methylens.io.writers import check_output_file, create_output_file
from methylens.runtime.errors import InputError, ParameterError, format_examples
from methylens.runtime.parallel import Workers
from methylens.runtime.provenance import Action, Event, log_event, replay_events

READING_THREADS, BLOCK_THREADS = 2, 6
"""The default thread limits, which keep memory under 4 GB."""

_FILENAME_SUFFIXES = r"(_series_matrix|_family)?(\.([a-z]{2,7}|bz2|h5ad))*$"


@document_parameters(CompendiumConfig)
def build_compendium(
    studies: Sources | Mapping[str, Source],
    *,
    out: str | PathLike[str],
    samples: Source | None = None,
    probes: Source | None = None,
    max_missing: float = 0.05,
    neighbours: int = 5,
    keep_distributions: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    scheduler: Scheduler | None = None,
) -> CompendiumResult:
    """Pool `studies` into the Zarr store `out`. The same call resumes an interrupted build.

    A study that cannot be used is skipped, with its reason in the result. A mapping names the
    studies; otherwise their file names do.

    Returns
    -------
    CompendiumResult
        The store's path, with tables of its studies and samples.
    """
    config = CompendiumConfig.from_keywords(locals())
    with start_run("compendium", config) as context:
        return run_compendium(config, context)


def run_compendium(config: CompendiumConfig, context: RunContext) -> CompendiumResult:
    store, sources = Path(config.out).expanduser(), _name_studies(config.studies)
    _raise_if_replaces_input(store, [*sources.values(), config.samples, config.probes])
    check_output_file(store, overwrite=config.overwrite)
    sheet = None if config.samples is None else parse_labels(load_sample_sheet(config.samples))
    probes = None if config.probes is None else _load_probe_list(config.probes)
    workers = _limit_threads(context.workers, BLOCK_THREADS)
    with checkpoints.open_work_directory(store) as directory:
        studies, failures = _read_studies(sources, directory / "studies", context.workers)
        records = {study.name: study.load_record() for study in studies}
        check_same_build({name: record.build for name, record in records.items()})
        plan = build_plan(studies, config.max_missing, probes, workers)
        table = build_study_table(list(sources), records, failures, plan)
        if plan.retained_samples.empty:
            raise _create_no_study_error(dict(zip(table["study"], table["reason"], strict=True)))
        options = (probes, config.max_missing, config.neighbours, config.keep_distributions)
        key = checkpoints.compute_cache_key([study.directory for study in studies], *options)
        layout = blocks.create_layout(directory / "blocks" / key, studies, plan, config.neighbours)
        imputed, agreement = blocks.impute_samples(layout, workers)
        blocks.store_samples(layout, workers, normalize=not config.keep_distributions)
        retained = plan.retained_samples.assign(imputed=imputed, agreement=agreement)
        samples = _build_sample_table(retained, sheet)
        log_exclusions(table, plan, samples)
        for record in records.values():
            replay_events(map(Event.from_json, record.events))
            context.recorder.inputs |= {Path(item["path"]): item for item in record.inputs}
        run = context.finish()
        corrections = collect_corrections(records, retained.set_axis(samples.index))
        write_store_metadata(layout.store, samples, table, records, corrections, run)
        with create_output_file(store, overwrite=config.overwrite) as temporary:
            layout.store.rename(temporary)
    excluded = plan.samples.loc[plan.samples["reason"] != "", ["study", "name", "reason"]]
    return CompendiumResult(
        run=run,
        path=store,
        n_probes=len(plan.probes),
        studies=table,
        samples=samples,
        dropped_samples=excluded.rename(columns={"name": "sample"}).reset_index(drop=True),
        densities=compute_beta_densities(records, table),
    )


def _name_studies(studies: Sources | Mapping[str, Source]) -> dict[str, Source]:
    """Return the studies in order of name. Equal file names are prefixed by their directories."""
    if isinstance(studies, Mapping):
        names, sources = list(map(str, studies)), list(map(_resolve_source, studies.values()))
    else:
        items = studies if isinstance(studies, list | tuple | Iterator) else [studies]
        sources = list(map(_resolve_source, items))
        names = [_derive_study_name(source, index) for index, source in enumerate(sources)]
        counts = Counter(names)
        names = [
            f"{source.parent.name}/{source.name}" if counts[name] > 1 else name
            for name, source in zip(names, sources, strict=True)
        ]
    if not names:
        raise InputError("There are no studies. Give one or more methylation matrices.")
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        examples = format_examples(duplicates)
        raise InputError(f"Two studies have one name: {examples}. Remove or rename one.")
    return dict(sorted(zip(names, sources, strict=True), key=lambda pair: pair[0]))


def _resolve_source(source: Any) -> Any:
    return resolve_path(source).absolute() if is_path(source) else source


def _derive_study_name(source: Source, index: int) -> str:
    if isinstance(source, Path):
        return re.sub(_FILENAME_SUFFIXES, "", source.name, flags=re.I) or source.name
    return f"study {index + 1}"


def _raise_if_replaces_input(store: Path, sources: Iterable[Source | None]) -> None:
    """A rebuilt store can lack an input's samples or probes, and has renormalised values."""
    removed = (store.resolve(), checkpoints.get_work_directory(store))
    for path in (resolve_path(source) for source in sources if is_path(source)):
        if any(path.resolve().is_relative_to(directory) for directory in removed):
            raise ParameterError(
                "out", f"is {store}, and writing it would delete the input {path}. Use a new name."
            )


def _load_probe_list(source: Source) -> list[str]:
    return sorted(set(strip_replicate_suffix(pd.Index(read_list(source, "list of probes")))))


def _limit_threads(workers: Workers, maximum: int) -> Workers:
    return Workers(workers.threads or min(maximum, workers.thread_count), workers.scheduler)


def _read_studies(
    sources: dict[str, Source], directory: Path, workers: Workers
) -> tuple[list[StudyInput], dict[str, str]]:
    """Read the studies that have no checkpoint. Returns the usable ones, and the others' errors."""
    studies = [
        StudyInput(name, source, directory / _compute_study_key(name, source))
        for name, source in sources.items()
    ]
    cached = {
        study.directory.name
        for study in studies
        if checkpoints.verify_checkpoint(study.directory / CHECKPOINT_FILENAME)
    }
    checkpoints.remove_stale_entries(directory, cached)
    if cached:
        log_event("read", "the unfinished build", "studies read already", count=len(cached))
    pending = [study for study in studies if study.directory.name not in cached]
    on_disk = [study for study in pending if isinstance(study.source, Path)]
    in_memory = [study for study in pending if not isinstance(study.source, Path)]
    workers = _limit_threads(workers, READING_THREADS)
    errors = workers.map(read_study, on_disk, label="Reading studies")
    errors += map(read_study, in_memory)
    pairs = zip(on_disk + in_memory, errors, strict=True)
    failures = {study.name: error for study, error in pairs if error}
    if len(failures) == len(studies):
        raise _create_no_study_error(failures)
    return [study for study in studies if study.name not in failures], failures


def _compute_study_key(name: str, source: Source) -> str:
    if not isinstance(source, Path):
        return uuid.uuid4().hex  # Data in memory may have changed, so they are always read.
    files = checkpoints.list_files(source)
    states = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return checkpoints.compute_cache_key(name, states)


def _create_no_study_error(reasons: dict[str, str]) -> InputError:
    lines = "".join(f"\n  {name}: {reason}" for name, reason in list(reasons.items())[:10])
    return InputError(f"No study can be used.{lines}")


def _build_sample_table(retained: pd.DataFrame, sheet: pd.DataFrame | None) -> pd.DataFrame:
    """Return the store's obs. A name that two studies use is prefixed by the study's name."""
    names = retained["name"]
    names = names.mask(names.duplicated(keep=False), retained["study"] + ":" + names)
    check_unique_samples(names, "The compendium")
    columns = ["study", *LABELS, "missing", "imputed", "agreement"]
    samples = retained[columns].set_axis(pd.Index(names, dtype=object, name="sample"))
    if sheet is not None:
        pairs = match_names(list(names), list(sheet.index), "the compendium and the sample sheet")
        action: Action = "matched" if pairs else "warning"
        log_event(action, "the sample sheet", "samples that it names", count=len(pairs))
        overrides = sheet.loc[list(pairs.values())].set_axis(list(pairs)).reindex(samples.index)
        samples[LABELS] = overrides.where(overrides.notna(), samples[LABELS])
    return samples
