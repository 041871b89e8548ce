import numpy as np
import pandas as pd
import pytest

from methylens.runtime.provenance import record_run


@pytest.fixture
def betas():
    """Twelve simulated probes by six samples, with two values missing."""
    values = np.random.default_rng(0).beta(0.5, 0.5, (12, 6)).round(4)
    values[2, 3] = values[5, 5] = np.nan
    probes = pd.Index([f"cg{29 + 1371 * index:08}" for index in range(12)], name="probe")
    return pd.DataFrame(values, probes, ["Müller_1", "S2", "S3", "T-4", "T5", "T6"])


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes under a name, and return the path."""

    def write_content(content, name="input.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.fixture
def assert_matrix_equal():
    """Assert that a matrix holds a table's names and values, in any order."""

    def compare_values(matrix, expected):
        actual = matrix.to_frame()
        assert sorted(actual.index) == sorted(expected.index)
        assert sorted(actual.columns) == sorted(expected.columns)
        actual = actual.loc[expected.index, expected.columns]
        np.testing.assert_allclose(actual, expected.astype(float), rtol=1e-6, atol=1e-6)

    return compare_values


@pytest.fixture
def get_event_items():
    """Return the items of the test's events whose message contains a text; None without one."""
    with record_run("test", {}) as recorder:

        def find_items(text):
            events = [event for event in recorder.events if text in event.message]
            return [item for event in events for item in event.items] if events else None

        yield find_items
