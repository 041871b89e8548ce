"""A simulated array: genes on a small genome, their probes, and realistic methylation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from methylens.annotation.gene_regions import PROMOTER_LABELS
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import check_range
from methylens.runtime.memory import check_available_memory
from methylens.runtime.parallel import split_range

MAX_GENES, MAX_PROBES, MAX_SAMPLES = 99_999, 5_000_000, 99_999
INTERGENIC_LENGTH = 4_000
MAX_NEIGHBOR_DISTANCE = 300
NEIGHBOR_CORRELATION = 0.55


@dataclass(frozen=True)
class SimulatedArray:
    """`transcripts` is in refFlat layout, one for each gene. `probes` is indexed by probe, in
    genome order: gene, region, chrom, position (1-based), island, and the mean and sd of its M.
    """

    transcripts: pd.DataFrame
    probes: pd.DataFrame
    chrom_sizes: dict[str, int]

    @property
    def genes(self) -> pd.Index:
        return pd.Index(self.transcripts["gene"])

    def build_manifest(self) -> pd.DataFrame:
        """The probes under Illumina's column names."""
        probes = self.probes.reset_index()
        accession = self.transcripts.set_index("gene")["transcript"]
        return pd.DataFrame(
            {
                "IlmnID": probes["probe"],
                "Name": probes["probe"],
                "CHR": probes["chrom"].str.removeprefix("chr"),
                "MAPINFO": probes["position"],
                "UCSC_RefGene_Name": probes["gene"],
                "UCSC_RefGene_Accession": probes["gene"].map(accession),
                "UCSC_RefGene_Group": probes["region"],
                "Relation_to_UCSC_CpG_Island": probes["island"],
            }
        )

    def draw_m_values(self, samples: int, rng: np.random.Generator) -> FloatArray:
        """M-values with no planted signal, probes in rows. Neighbours are correlated."""
        check_range(samples, "samples", 1, MAX_SAMPLES)
        check_available_memory(
            8 * samples * len(self.probes), "This simulation", "Lower `samples`."
        )
        distances = np.abs(np.diff(self.probes["position"].to_numpy(), prepend=-INTERGENIC_LENGTH))
        run = np.cumsum(distances > MAX_NEIGHBOR_DISTANCE) - 1
        shared = rng.standard_normal((run[-1] + 1, samples), np.float32)
        values = rng.standard_normal((len(run), samples), np.float32)
        mean, sd = (self.probes[[name]].to_numpy(np.float32) for name in ("mean", "sd"))
        probe_weight, shared_weight = (1 - NEIGHBOR_CORRELATION) ** 0.5, NEIGHBOR_CORRELATION**0.5
        for rows in split_range(len(run), 20_000):
            values[rows] = mean[rows] + sd[rows] * (
                probe_weight * values[rows] + shared_weight * shared[run[rows]]
            )
        return values

    def convert_to_betas(
        self, m_values: FloatArray, missing: float, rng: np.random.Generator
    ) -> pd.DataFrame:
        """Convert M-values to betas in place, with a `missing` fraction of failed calls."""
        check_range(missing, "missing", 0, 0.9)
        # Some probes fail far more often than others.
        failure = np.minimum(missing * rng.gamma(2, 1 / 2, (len(m_values), 1)), 1)
        for rows in split_range(len(m_values), 20_000):
            block = np.round(1 / (1 + np.exp2(-m_values[rows])), 4)
            block[rng.random(block.shape, np.float32) < failure[rows]] = np.nan
            m_values[rows] = block
        return pd.DataFrame(
            m_values, self.probes.index, create_sample_names(m_values.shape[1]), copy=False
        )


def create_sample_names(count: int) -> pd.Index:
    return pd.Index([f"sim{n + 1:0{len(str(count))}d}" for n in range(count)], name="sample")


def simulate_array(
    genes: int, rng: np.random.Generator, *, probes: int | None = None, even: bool = False
) -> SimulatedArray:
    """Lay out `probes` probes (default: 15 a gene) over `genes` genes, unevenly unless `even`."""
    check_range(genes, "genes", 1, MAX_GENES)
    probes = 15 * genes if probes is None else probes
    check_range(probes, "probes", genes, MAX_PROBES)
    if even:
        counts = np.bincount(np.arange(probes) % genes)
    else:
        weights = rng.lognormal(0, 0.75, genes)
        counts = 1 + rng.multinomial(probes - genes, weights / weights.sum())

    chromosome_count = int(np.clip(genes // 25, 1, 22))
    sizes = {f"chr{n + 1}": INTERGENIC_LENGTH for n in range(chromosome_count)}
    transcripts, positions, regions = [], [], []
    for gene, count in enumerate(counts.tolist()):
        chrom = f"chr{gene * chromosome_count // genes + 1}"
        shape = _TranscriptStructure.draw_random(rng, count)
        start, forward = sizes[chrom], bool(rng.integers(2))
        sizes[chrom] += shape.length + INTERGENIC_LENGTH
        offsets = shape.draw_probe_offsets(rng, count)[:: 1 if forward else -1]
        positions.append(start + (offsets + 1 if forward else shape.length - offsets))
        regions.append(shape.label_regions(offsets))
        names = {"gene": f"SIM{gene + 1:05d}", "transcript": f"NM_9{gene + 1:05d}", "chrom": chrom}
        transcripts.append(names | shape.to_genome_coordinates(start, forward))
    table = pd.DataFrame(transcripts)
    # Real probe names are below cg9, so simulated ones cannot collide with them.
    probe_ids = [f"cg9{n:07d}" for n in rng.permutation(probes)]
    layout = pd.DataFrame(
        {
            "gene": np.repeat(table["gene"].to_numpy(), counts),
            "region": np.concatenate(regions),
            "chrom": np.repeat(table["chrom"].to_numpy(), counts),
            "position": np.concatenate(positions),
        },
        index=pd.Index(probe_ids, name="probe"),
    )
    return SimulatedArray(table, _draw_probe_parameters(layout, counts, rng), sizes)


def _draw_probe_parameters(
    layout: pd.DataFrame, counts: IntArray, rng: np.random.Generator
) -> pd.DataFrame:
    """Promoter islands are unmethylated and bodies methylated; a few probes vary widely."""
    count = len(layout)
    in_promoter_island = layout["region"].isin(PROMOTER_LABELS) & np.repeat(
        rng.random(len(counts)) < 0.65, counts
    )
    other_relations = rng.choice(
        ["", "Island", "S_Shore", "S_Shelf"], count, p=[0.6, 0.15, 0.15, 0.1]
    )
    island = np.where(layout["region"] == "TSS1500", "N_Shore", "Island")
    is_unmethylated = in_promoter_island | (rng.random(count) < 0.1)
    mean = np.where(is_unmethylated, -3.6, 2.6) + rng.normal(0, 0.8, count)
    variable = rng.random(count) < 0.18
    return layout.assign(
        island=np.where(in_promoter_island, island, other_relations),
        mean=np.where(variable, rng.normal(0, 1, count), mean),
        sd=np.where(variable, 1.3, 0.5) * rng.lognormal(0, 0.25, count),
    )


@dataclass(frozen=True)
class _TranscriptStructure:
    """Exons and coding span as offsets from the start of transcription."""

    starts: IntArray
    ends: IntArray
    coding: tuple[int, int]

    @classmethod
    def draw_random(cls, rng: np.random.Generator, probe_count: int) -> _TranscriptStructure:
        exon_count = rng.integers(1, 8)
        exons, introns = rng.integers(150, 500, exon_count), rng.integers(200, 1500, exon_count)
        exons[-1] += 500 + 4 * probe_count
        ends = np.cumsum(exons + introns) - introns
        starts = ends - exons
        return cls(starts, ends, (starts[int(exon_count > 2)] + 60, ends[-1] - 300))

    @property
    def length(self) -> int:
        return int(self.ends[-1])

    def draw_probe_offsets(self, rng: np.random.Generator, count: int) -> IntArray:
        """Return distinct ascending offsets, about half of them around the start."""
        near = rng.normal(-150, 450, count)
        offsets = np.where(rng.random(count) < 0.55, near, rng.uniform(0, self.length, count))
        max_offset = self.length - 2 * count
        return np.sort(offsets.clip(-1500, max_offset).astype(np.int64)) + 2 * np.arange(count)

    def label_regions(self, offsets: IntArray) -> IntArray:
        edges = [-200, 0, self.ends[0], max(self.ends[0], self.coding[0]), self.coding[1]]
        labels = np.array(["TSS1500", "TSS200", "1stExon", "5'UTR", "Body", "3'UTR"])
        return labels[np.searchsorted(np.sort(edges), offsets, side="right")]

    def to_genome_coordinates(self, start: int, forward: bool) -> dict[str, object]:
        starts, ends, coding = self.starts, self.ends, np.array(self.coding)
        if not forward:
            starts, ends, coding = (self.length - part[::-1] for part in (ends, starts, coding))
        return {
            "strand": "+" if forward else "-",
            "start": start,
            "end": start + self.length,
            "cds_start": start + coding[0],
            "cds_end": start + coding[1],
            "n_exons": len(starts),
            "exon_starts": "".join(f"{start + offset}," for offset in starts),
            "exon_ends": "".join(f"{start + offset}," for offset in ends),
        }
