import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from methylens.io.disk_matrix import DiskMatrix


@given(st.integers(1, 30), st.lists(st.integers(1, 9), min_size=1, max_size=4), st.data())
def test_every_read_equals_the_array(row_count, widths, data):
    rng = np.random.default_rng(0)
    blocks = [rng.random((row_count, width), np.float32) for width in widths]
    expected, matrix = np.hstack(blocks), DiskMatrix.from_column_blocks(blocks, row_count)
    rows, columns = (slice(data.draw(st.integers(0, size - 1)), size) for size in expected.shape)
    np.testing.assert_array_equal(matrix.read_rows(rows), expected[rows])
    np.testing.assert_array_equal(matrix.read_columns(columns), expected[:, columns])
    np.testing.assert_array_equal(matrix.map_values(), expected)


def test_a_temporary_file_is_deleted_with_its_matrix():
    path = DiskMatrix.from_column_blocks([np.ones((2, 2))], 2).path
    assert not path.parent.exists()
