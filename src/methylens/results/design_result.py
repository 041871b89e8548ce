"""What the results of `differential` and `regions` share."""

from dataclasses import dataclass, field

import pandas as pd

from methylens.cohort.design import StudyDesign, describe_sample_counts
from methylens.results.result import UNSAVED, Result
from methylens.stats.multiple_testing import SIGNIFICANT_Q


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DesignResult(Result):
    """The result of testing a design. Its first table has `delta_beta` and `significant`."""

    design: StudyDesign = field(metadata=UNSAVED)
    is_sequenced: bool = field(metadata=UNSAVED)

    @property
    def contrast(self) -> tuple[str, str] | None:
        return self.design.contrast

    @property
    def groups(self) -> pd.Series:
        """The group, or the continuous phenotype, of each sample that informs the test."""
        return self.design.phenotype

    @property
    def n_changed(self) -> tuple[int, int]:
        """The numbers of significant rows with a positive and a negative `delta_beta`."""
        table = next(iter(self.tables.values()))
        effects = table["delta_beta"][table["significant"]]
        return int((effects >= 0).sum()), int((effects < 0).sum())

    def describe_test(self) -> str:
        if self.design.is_f_test:
            return f"any difference between {len(self.design.levels)} groups"
        return " minus ".join(self.contrast) if self.contrast else f"slope on {self.groups.name}"

    def describe_adjustment(self) -> str:
        terms = [f"{name} ({text})" for name, text in self.design.covariate_types.items()]
        if (surrogates := self.tables.get("surrogates")) is not None:
            terms.append(f"{surrogates.shape[1] - 1} surrogate variables")
        return f", adjusted for {', '.join(terms)}" if terms else ""

    def describe_threshold(self) -> str:
        minimum = self.parameters["min_delta_beta"]
        return f"q < {SIGNIFICANT_Q}" + (f" and |delta_beta| >= {minimum:g}" if minimum else "")

    def count_findings(self) -> dict[str, int]:
        """The numbers of significant rows, by a description of their direction."""
        if self.design.is_f_test:
            return {"differentially methylated": sum(self.n_changed)}
        condition = f"in {self.contrast[0]}" if self.contrast else f"with {self.groups.name}"
        positive, negative = self.n_changed
        return {f"hypermethylated {condition}": positive, f"hypomethylated {condition}": negative}

    def _summarise_findings(self, tested: str) -> list[str]:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.count_findings().items())
        return [
            f"{tested} tested in {describe_sample_counts(self.design)}: {self.describe_test()}"
            f"{self.describe_adjustment()}",
            f"At {self.describe_threshold()}: {counts}",
        ]
