"""Simulated IDAT files of tumours and matched normals, with faulty samples planted."""

import struct
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from methylens.io.idat import parser
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import check_range
from methylens.runtime.seeds import create_rng
from methylens.simulation.array import simulate_array
from methylens.simulation.gene_sets import simulate_gene_sets
from methylens.simulation.intensities import CONTROLS, assign_addresses, simulate_intensities
from methylens.simulation.study import Study

SNP_COUNT, X_PROBE_COUNT, Y_PROBE_COUNT = 65, 150, 30
ARRAYS_PER_SLIDE = 12
CHANGED_FRACTION, MASKED_FRACTION = 0.08, 0.03
HYPERMETHYLATED_FRACTION = 0.1
MIN_SAMPLES_WITH_FAULTS = 16


def simulate_idat(
    *, genes: int = 400, samples: int = 32, faults: bool = True, seed: int = 0
) -> Study:
    """A tumour and a normal from each patient, in the columns `tissue` and `patient`.

    The promoters of the genes in the planted theme of `gene_sets` are hypermethylated in tumours.
    `save` writes the directory `idat`, and `manifest.csv` and `design_mask.txt` for it.
    `methylation` holds the true betas. With `faults`, `truth` lists two swapped samples, both
    members of a duplicate, a failed array, a failed bisulfite conversion and a wrongly stated sex.
    """
    check_range(samples, "samples", MIN_SAMPLES_WITH_FAULTS if faults else 1)
    rng = create_rng(seed, "simulate idat")
    array = simulate_array(genes, rng)
    patients, is_tumour = np.arange(samples) // 2, np.arange(samples) % 2 == 0
    is_male = patients % 2 == 1
    m_values = array.draw_m_values(samples, rng)
    rows = np.flatnonzero(rng.random(len(m_values)) < CHANGED_FRACTION)
    shifts = -np.sign(m_values[rows].mean(axis=1, keepdims=True)) * rng.uniform(
        2, 4, (len(rows), 1)
    )
    m_values[rows] += shifts * is_tumour * rng.uniform(0.7, 1.2, samples)
    gene_rng = create_rng(seed, "simulate idat genes")
    silenced_genes = array.genes[gene_rng.random(len(array.genes)) < HYPERMETHYLATED_FRACTION]
    in_promoter = array.probes["region"].isin(["TSS1500", "TSS200", "1stExon"])
    m_values[(array.probes["gene"].isin(silenced_genes) & in_promoter).to_numpy()] += 2 * is_tumour
    autosomal = array.convert_to_betas(m_values, 0, rng)
    identity_betas, identity_manifest = _simulate_identity_probes(patients, is_male, rng)
    betas = pd.concat([autosomal, identity_betas.set_axis(autosomal.columns, axis=1)])
    manifest = pd.concat([array.build_manifest(), identity_manifest], ignore_index=True)
    manifest = assign_addresses(manifest, rng)

    # Patients are randomised over the slides, and a patient's two samples share one.
    slots = 2 * rng.permutation(patients[-1] + 1)[patients]
    slots += is_tumour ^ (slots // ARRAYS_PER_SLIDE % 2 == 1)
    sheet = pd.DataFrame(
        {
            "tissue": np.where(is_tumour, "tumour", "normal"),
            "patient": [f"patient {number + 1}" for number in patients],
            "sex": np.where(is_male, "M", "F"),
            "Sentrix_ID": 9_900_000_001 + slots // ARRAYS_PER_SLIDE,
            "Sentrix_Position": [f"R0{slot % 6 + 1}C0{slot // 6 % 2 + 1}" for slot in slots],
        },
        betas.columns,
    )
    # The sample that each array really holds, and what went wrong with it.
    sources, planted = np.arange(samples), {}
    if faults:
        planted = {0: "swapped", 5: "swapped", 6: "duplicate", 10: "duplicate", 9: "failed"}
        planted |= {12: "bisulfite conversion", 15: "wrong sex"}
        sources[[0, 5, 10]] = 5, 0, 6
        sheet.loc[sheet.index[15], "sex"] = "F" if is_male[15] else "M"
    betas = betas.iloc[:, sources].set_axis(sheet.index, axis=1).rename_axis("probe")
    masked_probes = autosomal.index[rng.random(len(autosomal)) < MASKED_FRACTION]
    return Study(
        methylation=betas,
        samples=sheet,
        annotation=manifest,
        gene_models=array.transcripts,
        gene_sets=simulate_gene_sets(array.genes, silenced_genes, gene_rng),
        truth=pd.DataFrame({"sample": sheet.index[list(planted)], "fault": list(planted.values())}),
        files={
            "idat": partial(_write_arrays, betas, manifest, sheet, planted, seed),
            "manifest.csv": partial(write_address_manifest, manifest),
            "design_mask.txt": partial(masked_probes.to_series().to_csv, index=False),
        },
    )


def write_idat(
    path: Path, addresses: IntArray, means: FloatArray, barcode: str = "", position: str = ""
) -> None:
    """Write one channel as an IDAT file of version 3."""
    fields = {
        parser.ADDRESS_COUNT: struct.pack("<i", len(addresses)),
        parser.ADDRESSES: addresses.astype("<i4").tobytes(),
        parser.STANDARD_DEVIATIONS: (means / 8).astype("<u2").tobytes(),
        parser.MEANS: means.astype("<u2").tobytes(),
        parser.BEAD_COUNTS: (8 + addresses % 13).astype("u1").tobytes(),
    }
    texts = {parser.BARCODE: barcode, parser.CHIP_TYPE: "Simulated", parser.POSITION: position}
    fields |= {code: bytes([len(text)]) + text.encode("ascii") for code, text in texts.items()}
    offset = parser.HEADER.size + len(fields) * parser.FIELD_ENTRY.size
    with path.open("wb") as file:
        file.write(parser.HEADER.pack(parser.MAGIC, parser.VERSION, len(fields)))
        for code, content in fields.items():
            file.write(parser.FIELD_ENTRY.pack(code, offset))
            offset += len(content)
        file.writelines(fields.values())


def write_address_manifest(manifest: pd.DataFrame, path: Path) -> None:
    """Write Illumina's layout, with the simulated controls."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(f"Simulated array\n[Heading]\nLoci Count,{len(manifest)}\n[Assay]\n")
        manifest.to_csv(file, index=False, lineterminator="\n")
        file.write("[Controls]\n")
        controls = CONTROLS[["address", "type", "color", "name"]]
        controls.to_csv(file, index=False, header=False, lineterminator="\n")


def _simulate_identity_probes(
    patients: IntArray, is_male: np.ndarray, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the betas and manifest rows of the SNP, chrX and chrY probes. NaN is no DNA."""
    genotypes = rng.binomial(2, 0.5, (SNP_COUNT, patients[-1] + 1))[:, patients]
    is_promoter = rng.random((X_PROBE_COUNT, 1)) < 0.45
    x_means = np.where(is_promoter, np.where(is_male, 0.06, 0.45), 0.85)
    y_means = np.where(is_male, rng.choice([0.08, 0.85], (Y_PROBE_COUNT, 1)), np.nan)
    means = np.concatenate([0.04 + 0.46 * genotypes, x_means, y_means])
    betas = (means + rng.normal(0, 0.015, means.shape)).clip(0.01, 0.99).round(4)
    names = [f"rs99{index:07d}" for index in range(SNP_COUNT)]
    names += [f"cg99{index:06d}" for index in range(X_PROBE_COUNT + Y_PROBE_COUNT)]
    chromosomes = [None] * SNP_COUNT + ["X"] * X_PROBE_COUNT + ["Y"] * Y_PROBE_COUNT
    positions = pd.array(
        [chrom and 5_000 * index for index, chrom in enumerate(chromosomes)], "Int64"
    )
    manifest = pd.DataFrame(
        {"IlmnID": names, "Name": names, "CHR": chromosomes, "MAPINFO": positions}
    )
    return pd.DataFrame(betas, names, dtype=np.float32), manifest


def _write_arrays(
    betas: pd.DataFrame,
    manifest: pd.DataFrame,
    sheet: pd.DataFrame,
    faults: dict[int, str],
    seed: int,
    directory: Path,
) -> None:
    directory.mkdir()
    locations = zip(sheet["Sentrix_ID"].astype(str), sheet["Sentrix_Position"], strict=True)
    for index, (barcode, position) in enumerate(locations):
        addresses, channels = simulate_intensities(
            manifest,
            betas.iloc[:, index].to_numpy(),
            create_rng(seed, "simulate intensities", index),
            brightness=0.001 if faults.get(index) == "failed" else 1,
            conversion=0.45 if faults.get(index) == "bisulfite conversion" else 1,
        )
        for name, means in zip(("Grn", "Red"), channels, strict=True):
            path = directory / f"{barcode}_{position}_{name}.idat"
            write_idat(path, addresses, means, barcode, position)
