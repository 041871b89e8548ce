import pandas as pd
import pytest

import methylens


@pytest.fixture(scope="session")
def compute_features():
    """The feature table of refFlat rows, given probes as {name: (position, beta in A, in B)}."""

    def compute_table(transcripts, probes=None, **options):
        probes = probes or {"cg01": (transcripts[0][4] + 1, 0.2, 0.4)}
        table = pd.DataFrame(probes, ["position", "a", "b"]).T.rename_axis("probe")
        betas = table[["a", "a", "b", "b"]].set_axis(["a1", "a2", "b1", "b2"], axis=1)
        positions = table[["position"]].astype(int).assign(chrom=transcripts[0][2])
        return methylens.regulation_features(
            betas,
            samples=pd.DataFrame({"group": list("AABB")}, betas.columns.rename("sample")),
            group="group",
            contrast=("A", "B"),
            annotation=positions.reset_index(),
            gene_models=pd.DataFrame(transcripts),
            level="transcript",
            **{"threads": 1, **options},
        ).set_index("transcript")

    return compute_table
