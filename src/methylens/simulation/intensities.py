"""Simulated Infinium chemistry: probe addresses, controls, and the intensities of given betas."""

import numpy as np
import pandas as pd

from methylens.runtime.arrays import FloatArray, IntArray

TYPE_ONE_FRACTION, RED_FRACTION = 0.28, 0.65
FIRST_PROBE_ADDRESS, FIRST_CONTROL_ADDRESS = 20_000_000, 10_000_000
TOTAL_SIGNAL = 9_000
BACKGROUND_MEAN, CHANNEL_GAINS = 250, (0.85, 1.15)
MAX_INTENSITY = 65_535


def _build_controls() -> pd.DataFrame:
    """Illumina's control types and names, each with its green and red signal."""
    green, red, blank = (14_000, 0), (0, 14_000), (0, 0)
    rows = [
        ("RESTORATION", "Restore", *blank),
        ("STAINING", "Biotin (High)", *green),
        ("STAINING", "Biotin (Bkg)", *blank),
        ("STAINING", "DNP (High)", *red),
        ("STAINING", "DNP (Bkg)", *blank),
        ("HYBRIDIZATION", "Hyb (High)", 28_000, 0),
        ("HYBRIDIZATION", "Hyb (Medium)", 14_000, 0),
        ("HYBRIDIZATION", "Hyb (Low)", 6_000, 0),
    ]
    for base, signal in zip("ATCG", (red, red, green, green), strict=True):
        rows.append(("EXTENSION", f"Extension ({base})", *signal))
        rows.append(("NON-POLYMORPHIC", f"NP ({base})", *signal))
        rows += [(f"NORM_{base}", f"Norm_{base}{number}", *signal) for number in range(1, 21)]
    for number in range(1, 7):
        signal = green if number <= 3 else red
        rows.append(("BISULFITE CONVERSION I", f"BS Conversion I-C{number}", *signal))
        rows.append(("BISULFITE CONVERSION I", f"BS Conversion I-U{number}", *blank))
        rows.append(("SPECIFICITY I", f"GT Mismatch {number} (PM)", *signal))
        rows.append(("SPECIFICITY I", f"GT Mismatch {number} (MM)", *blank))
    for number in (1, 2):
        rows.append(("TARGET REMOVAL", f"Target Removal {number}", *blank))
        rows.append(("BISULFITE CONVERSION II", f"BS Conversion II-{number}", *red))
        rows.append(("SPECIFICITY II", f"Specificity {number}", *red))
    rows += [("NEGATIVE", f"Negative {number}", *blank) for number in range(1, 101)]
    table = pd.DataFrame(rows, columns=["type", "name", "green", "red"])
    return table.assign(address=FIRST_CONTROL_ADDRESS + table.index, color="Black")


CONTROLS = _build_controls()


def assign_addresses(manifest: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Add Illumina's columns for the design type, the addresses and the channel."""
    count = len(manifest)
    is_type_one = rng.random(count) < TYPE_ONE_FRACTION
    addresses = FIRST_PROBE_ADDRESS + rng.permutation(2 * count).reshape(2, count)
    channels = np.where(rng.random(count) < RED_FRACTION, "Red", "Grn")
    return manifest.assign(
        AddressA_ID=addresses[0],
        AddressB_ID=pd.arrays.IntegerArray(addresses[1], ~is_type_one),
        Infinium_Design_Type=np.where(is_type_one, "I", "II"),
        Color_Channel=np.where(is_type_one, channels, ""),
    )


def simulate_intensities(
    manifest: pd.DataFrame,
    betas: FloatArray,
    rng: np.random.Generator,
    *,
    brightness: float = 1,
    conversion: float = 1,
) -> tuple[IntArray, FloatArray]:
    """Return the ascending addresses, and channels (green, red) x addresses of intensities.

    A NaN beta gives background only. `conversion` is the efficiency of bisulfite conversion.
    """
    # A probe's affinity is a property of its sequence, so it is the same on every array.
    affinities = 0.5 + (manifest["AddressA_ID"].to_numpy() * 0.618034) % 1
    totals = TOTAL_SIGNAL * affinities * rng.lognormal(0, 0.1, len(betas))
    betas = 1 - conversion * (1 - betas)
    methylated, unmethylated = np.nan_to_num([totals * betas, totals * (1 - betas)])
    is_green, is_red = ((manifest["Color_Channel"] == name).to_numpy() for name in ("Grn", "Red"))
    is_type_one = is_green | is_red
    a_signals = np.where(
        is_type_one, np.stack([is_green, is_red]) * unmethylated, [methylated, unmethylated]
    )
    b_signals = (np.stack([is_green, is_red]) * methylated)[:, is_type_one]
    control_signals = CONTROLS[["green", "red"]].to_numpy(float).T.copy()
    is_conversion = (CONTROLS["type"] == "BISULFITE CONVERSION II").to_numpy()
    control_signals[:, is_conversion] = TOTAL_SIGNAL * np.array(
        [[1 - conversion**2], [conversion**2]]
    )

    b_addresses = manifest["AddressB_ID"][is_type_one].to_numpy(np.int64)
    addresses = np.concatenate([manifest["AddressA_ID"], b_addresses, CONTROLS["address"]])
    signals = np.hstack([brightness * a_signals, brightness * b_signals, control_signals])
    signals *= np.multiply(CHANNEL_GAINS, rng.lognormal(0, 0.1, 2))[:, None]
    # Most of a bead type's background is common to both channels.
    background = rng.lognormal(0, 0.3, len(addresses)) * rng.lognormal(0, 0.08, signals.shape)
    signals += BACKGROUND_MEAN * background
    order = np.argsort(addresses)
    return addresses[order], signals[:, order].clip(max=MAX_INTENSITY).round()
