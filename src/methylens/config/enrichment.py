"""The options of an over-representation test, shared by the analyses that enrich their results."""

from dataclasses import dataclass

from methylens.config.base import Config
from methylens.runtime.errors import check_range, parse_choice

TESTS = {
    "wallenius": "the test corrected for probes per gene",
    "hypergeometric": "the plain hypergeometric test",
}


@dataclass(frozen=True)
class EnrichmentTestConfig(Config):
    test: str = "wallenius"
    """wallenius corrects for the number of probes on each gene and for runs of neighbouring
    genes; hypergeometric does not."""
    min_size: int = 3
    """Test only terms with at least this many background genes."""
    max_size: int | None = None
    """Test only terms with at most this many background genes."""

    def __post_init__(self) -> None:
        self.set_normalized(test=parse_choice(self.test, TESTS, "test"))
        check_range(self.min_size, "min_size", 1)
        if self.max_size is not None:
            check_range(self.max_size, "max_size", self.min_size)
