"""The state of one run of an analysis: its seed, its workers and its record."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from methylens.config.base import Config
from methylens.config.shared import RunConfig
from methylens.runtime.parallel import THREAD_LIMIT, Workers
from methylens.runtime.provenance import Run, RunRecorder, record_run


@dataclass(frozen=True)
class RunContext:
    seed: int
    workers: Workers
    recorder: RunRecorder

    def finish(self, **resolved: Any) -> Run:
        """Freeze the record. `resolved` adds the parameters that were derived from the data."""
        return self.recorder.finish(**resolved)


@contextmanager
def start_run(analysis: str, config: Config) -> Iterator[RunContext]:
    """Record the events of one run. An unreachable scheduler is refused before any work."""
    keywords = config.to_keywords()
    run = RunConfig.from_keywords(keywords)
    with record_run(analysis, keywords) as recorder, THREAD_LIMIT.set(run.threads):
        yield RunContext(run.seed, Workers(run.threads, run.scheduler), recorder)
