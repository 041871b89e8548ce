"""EPIC and EPICv2, on simulated files with the true address counts, names and table layouts.

The tables are downloaded from a server on loopback.
"""

import gzip

import numpy as np
import pandas as pd
import pytest
from services import Services

import methylens
from methylens.remote.resources import RESOURCES
from methylens.simulation.idat import write_idat
from methylens.simulation.intensities import CONTROLS, assign_addresses, simulate_intensities

ADDRESS_COUNTS = {"EPIC": 1_051_815, "EPICv2": 1_105_209}
NAMES = pd.Index([f"cg9{number:07d}" for number in range(3_000)])
BETAS = pd.Series(np.random.default_rng(0).beta(0.5, 0.5, len(NAMES)).clip(0.03, 0.97), NAMES)
PROBE_IDS = {
    "EPIC": NAMES[:2_500],
    "EPICv2": (NAMES[500:] + "_TC21").append(NAMES[600:610] + "_BC11"),
}
MASKS = {
    "EPIC": pd.DataFrame(
        {"probeID": NAMES[700:702], "MASK_sub35_copy": "FALSE", "MASK_general": ["TRUE", "FALSE"]}
    ),
    "EPICv2": pd.DataFrame(
        {
            "Probe_ID": [f"{NAMES[600]}_BC11", f"{NAMES[800]}_TC21", f"{NAMES[801]}_TC21"],
            "maskUniq": ["M_nonuniq", "M_SNP_AFR_1pt,M_SNPcommon_5pt", "M_SNPcommon_1pt"],
        }
    ),
}


def write_array(array_type, directory):
    """Write one pair, and return the array's tables as sesame and mepylome publish them."""
    rng, probe_ids = np.random.default_rng(1), PROBE_IDS[array_type]
    manifest = assign_addresses(pd.DataFrame({"IlmnID": probe_ids}), rng)
    addresses, channels = simulate_intensities(manifest, BETAS[probe_ids.str[:10]].to_numpy(), rng)
    unused = 30_000_000 + np.arange(ADDRESS_COUNTS[array_type] - len(addresses))
    for name, means in zip(("Grn", "Red"), channels, strict=True):
        path = directory / f"{array_type}_{name}.idat"
        write_idat(path, np.append(addresses, unused), np.append(means, 0 * unused))
    ordering = manifest[["IlmnID", "AddressB_ID", "AddressA_ID"]].set_axis(
        ["Probe_ID", "M", "U"], axis=1
    )
    ordering["col"] = manifest["Color_Channel"].str[:1].replace("", "2")
    controls = CONTROLS[["address", "type", "color", "name"]].set_axis(
        ["Address_ID", "Control_Type", "Color", "Extended_Type"], axis=1
    )
    return {
        "addresses": ordering.to_csv(sep="\t", index=False, na_rep="NA"),
        "mask": MASKS[array_type].to_csv(sep="\t", index=False),
        "controls": controls.to_csv(index=False),
    }


@pytest.fixture
def server(tmp_path, monkeypatch):
    with Services() as server:
        for array_type in ADDRESS_COUNTS:
            for table, text in write_array(array_type, tmp_path).items():
                path = RESOURCES[f"{array_type}-{table}"].path
                server.files[f"/{path}"] = gzip.compress(text.encode())
        monkeypatch.setenv("METHYLENS_GITHUB_URL", server.address)
        monkeypatch.setenv("METHYLENS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("METHYLENS_OFFLINE")
        yield server
        server.shutdown()


def test_arrays_are_recognised_fetched_once_and_joined(server, tmp_path):
    alone = methylens.process_idats(tmp_path / "EPICv2_Grn.idat").betas.to_df().iloc[0]
    assert sorted(alone.index) == sorted(PROBE_IDS["EPICv2"])
    assert alone[MASKS["EPICv2"]["Probe_ID"]].isna().tolist() == [True, True, False]

    result = methylens.process_idats(tmp_path)
    assert len(server.log) == 6
    assert result.samples["array_type"].tolist() == ["EPIC", "EPICv2"]
    assert result.samples["staining_red"].notna().all()
    betas = result.betas.to_df().T
    assert betas.index.tolist() == NAMES[500:2_500].tolist()
    assert betas["EPIC"][NAMES[700:702]].isna().tolist() == [True, False]
    assert betas.sub(BETAS, axis=0).abs().mean().max() < 0.03
    replicate_means = alone.groupby(alone.index.str[:10]).mean()
    np.testing.assert_allclose(betas["EPICv2"], replicate_means[betas.index], atol=1e-6)


def test_a_manifest_prevents_every_download(server, tmp_path):
    manifest = tmp_path / "ordering.tsv.gz"
    manifest.write_bytes(server.files["/" + RESOURCES["EPIC-addresses"].path])
    sheet = pd.DataFrame({"sample": ["EPIC"], "sex": ["F"]})
    result = methylens.process_idats(tmp_path, samples=sheet, manifest=manifest)
    assert not server.log
    assert "staining_red" not in result.samples
    assert result.betas.shape == (1, 2_500)
