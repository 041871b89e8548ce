"""The rankers, classifiers and sizes that a run evaluates."""

from dataclasses import dataclass

from methylens.analyses.signature.config import AUTO, SearchConfig
from methylens.models.registry import MULTICLASS_CLASSIFIERS
from methylens.runtime.errors import ParameterError, parse_choice
from methylens.selection.rankers import MAX_FORWARD_STEPS, MCFS_RANKERS, RANKERS
from methylens.validation.incremental import CandidatePath, build_size_grid
from methylens.validation.nested import PROTOCOLS

DEFAULT_MAX_PROBES = 10_000
DEFAULT_SHUFFLE_COUNT = 10
PAPER_STEP = 10

_FOLD_COUNTS = {"nested": 5, "paper": 10}
_AUTO_RANKERS = {"nested": ("anova", "nonredundant", "rfe"), "paper": ("mcfs-paper",)}
_AUTO_CLASSIFIERS = {
    "nested": ("elastic-net", "blend", "svm", "forest", "ripper"),
    "paper": ("svm", "forest", "ripper"),
}
_MAX_SPARSE_SIZE = 500


@dataclass(frozen=True)
class SearchGrid:
    """A `SearchConfig` with the defaults of its protocol filled in."""

    protocol: str
    rankers: tuple[str, ...]
    classifiers: tuple[str, ...]
    max_probes: int | None
    step: int | None
    fold_count: int
    shuffle_count: int

    @property
    def is_paper(self) -> bool:
        return self.protocol == "paper"

    def get_max_size(self, probe_count: int) -> int:
        default = probe_count if self.is_paper else DEFAULT_MAX_PROBES
        return min(probe_count, self.max_probes or default)

    def list_paths(self, max_size: int) -> list[CandidatePath]:
        """Pair the first classifier with every ranker, and the others with one ranker."""
        first, *others = self.classifiers
        shared_ranker = "nonredundant" if len(self.rankers) > 1 else self.rankers[0]
        # Beyond this size rankings differ little, and the blend gains nothing.
        short_sizes = build_size_grid(min(max_size, MAX_FORWARD_STEPS), self.step)
        paths = [CandidatePath(self.rankers[0], first, build_size_grid(max_size, self.step))]
        paths += [CandidatePath(ranker, first, short_sizes) for ranker in self.rankers[1:]]
        for classifier in others:
            sizes = short_sizes if classifier == "blend" else self._list_sparse_sizes(max_size)
            paths.append(CandidatePath(shared_ranker, classifier, sizes))
        return paths

    def _list_sparse_sizes(self, max_size: int) -> tuple[int, ...]:
        """Return the few sizes of a classifier whose fits are expensive."""
        if self.is_paper:
            min_size = min(PAPER_STEP, max_size)
            return tuple(size for size in build_size_grid(max_size) if size >= min_size)
        return (min(max_size, _MAX_SPARSE_SIZE),)


def build_grid(config: SearchConfig) -> SearchGrid:
    """Resolve the names in `config`, and fill in the defaults of its protocol."""
    protocol = parse_choice(config.protocol, PROTOCOLS, "protocol")
    ranker = parse_choice(config.ranker, (AUTO, *RANKERS), "ranker")
    classifier = parse_choice(config.classifier, (AUTO, *MULTICLASS_CLASSIFIERS), "classifier")
    rankers = _AUTO_RANKERS[protocol] if ranker == AUTO else (ranker,)
    is_mcfs = rankers[0] in MCFS_RANKERS
    if config.shuffles and not is_mcfs:
        raise ParameterError("shuffles", "applies to Monte Carlo selection. Set `ranker` to mcfs.")
    shuffle_count = DEFAULT_SHUFFLE_COUNT if config.shuffles is None else config.shuffles
    return SearchGrid(
        protocol=protocol,
        rankers=rankers,
        classifiers=_AUTO_CLASSIFIERS[protocol] if classifier == AUTO else (classifier,),
        max_probes=config.max_probes,
        step=config.step or (PAPER_STEP if protocol == "paper" else None),
        fold_count=config.folds or _FOLD_COUNTS[protocol],
        shuffle_count=shuffle_count if is_mcfs else 0,
    )
