"""Sources with one file a sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from methylens.data.joining import join_samples
from methylens.data.matrix import Matrix
from methylens.runtime.progress import show_progress
from methylens.runtime.provenance import Action, Event, capture_events, log_event


@dataclass(frozen=True)
class SampleCollection:
    """Samples that are read one at a time, as raw matrices."""

    source: str
    names: list[str]
    read_sample: Callable[[str], Matrix]

    def iterate_matrices(self) -> Iterator[Matrix]:
        """Yield each sample's matrix. Equal events of several files are logged as one."""
        groups: dict[tuple[Action, str], list[Event]] = {}
        with show_progress(f"Reading {self.source}", len(self.names)) as advance:
            for name in self.names:
                with capture_events() as events:
                    matrix = self.read_sample(name)
                for event in events:
                    groups.setdefault((event.action, event.description), []).append(event)
                yield matrix
                advance(1)
        for (action, description), events in groups.items():
            items = dict.fromkeys(item for event in events for item in event.items)
            counts = [event.count for event in events if event.count is not None]
            count = (len(items) or sum(counts)) if counts else None
            log_event(action, self.source, description, items, count=count)

    def to_matrix(self) -> Matrix:
        return join_samples(self.iterate_matrices(), self.source)
