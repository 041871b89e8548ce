"""Each command still gives its frozen tables. `refreeze.py` records a deliberate change."""

import pytest
from released.cases import COMMANDS, ROOT, assert_table_matches, run_command

# Another instruction set rounds sums differently. That can change which of two tied splits a tree
# takes, or one gene's MCC in a pooled null, so these tables have a larger absolute tolerance.
TOLERANCES = {
    ("regulation", "contributions.tsv"): 0.05,
    ("regulation", "grid.tsv"): 0.02,
    ("regulation", "predictions.tsv"): 0.01,
    ("regulation", "scores.tsv"): 0.005,
    ("probes", "genes.tsv"): 0.005,
    ("probes", "comparison.tsv"): 0.005,
}


@pytest.mark.parametrize("case", COMMANDS)
def test_seeded_tables_are_unchanged(case, tmp_path, subtests):
    run_command(COMMANDS[case], tmp_path / "results")
    frozen_paths = sorted((ROOT / "tables" / case).iterdir())
    assert frozen_paths
    for frozen_path in frozen_paths:
        with subtests.test(frozen_path.name):
            actual_path = tmp_path / "results" / frozen_path.name.removesuffix(".gz")
            tolerance = TOLERANCES.get((case, frozen_path.name), 1e-5)
            assert_table_matches(actual_path, frozen_path, atol=tolerance)
