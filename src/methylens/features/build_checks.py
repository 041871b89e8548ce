"""Checks that a genome or a track has the build of the gene models."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from methylens.annotation.builds import (
    check_same_build,
    infer_build_from_sizes,
    normalize_chromosome,
)
from methylens.annotation.gene_models import GeneModels
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event, log_items


@dataclass
class BuildChecker:
    """The gene models, and the build of each input that has been seen so far."""

    models: GeneModels
    builds: dict[str, str | None] = field(default_factory=dict)
    lengths: dict[str | None, tuple[int, str]] = field(default_factory=dict)
    """Each chromosome's greatest length in any track, and that track."""

    def check_build(self, source: str, build: str | None) -> None:
        self.builds[source] = build or self.builds.get(source)
        check_same_build({self.models.source: self.models.build, **self.builds})

    def check_track(self, source: str, sizes: Mapping[str, int]) -> None:
        self.check_build(source, infer_build_from_sizes(sizes))
        for name, size in sizes.items():
            chrom = normalize_chromosome(name)
            self.lengths[chrom] = max(self.lengths.get(chrom, (0, "")), (size, source))

    def check_sequence(self, source: str, name: str, size: int) -> None:
        """Refuse a chromosome that a track says is longer, unless it is an excerpt."""
        self.check_build(source, infer_build_from_sizes({name: size}))
        length, track = self.lengths.get(normalize_chromosome(name), (0, ""))
        # Common releases of hg19 differ in their mitochondrion alone.
        if length / 2 < size < length and normalize_chromosome(name) != "chrM":
            raise InputError(
                f"{track} is on another genome build than {source}: {name} has {length:,} bases "
                f"in one and {size:,} in the other. Use files of one build."
            )

    def check_coverage(self, source: str, sizes: Mapping[str, float]) -> None:
        """Refuse a file whose chromosomes cannot hold the transcripts, unless it is an excerpt."""
        transcripts = self.models.transcripts
        size = transcripts["chrom"].map({normalize_chromosome(n): s for n, s in sizes.items()})
        size = size.astype(float)
        if size.isna().all():
            raise InputError(
                f"{source} has none of the chromosomes of {self.models.source}: it has "
                f"{format_examples(sizes)}, not {format_examples(transcripts['chrom'].unique())}. "
                "Give a file of the same genome build."
            )
        is_out_of_range = transcripts["start"] >= size
        last_start = transcripts.groupby("chrom")["start"].transform("max")
        if len(out_of_range := transcripts[is_out_of_range & (size > last_start / 2)]):
            raise InputError(
                f"{source} is on another genome build than {self.models.source}: its "
                f"{out_of_range['chrom'].iloc[0]} ends before "
                f"{format_examples(out_of_range['transcript'])} start. Use files of one build."
            )
        absent = transcripts.loc[size.isna(), "chrom"].unique()
        log_items("dropped", source, "chromosomes of the gene models that it lacks", absent)
        if (covered_fraction := (size.notna() & ~is_out_of_range).mean()) < 0.5:
            log_event("warning", source, f"covers only {covered_fraction:.1%} of the transcripts")
