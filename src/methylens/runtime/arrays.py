"""Array types for annotations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]


@dataclass(frozen=True)
class SharedRows:
    """A shared matrix of which each task needs only some rows.

    On a cluster a worker reads just those rows from Zarr. Other shared arrays arrive complete.
    """

    matrix: Any

    def take(self, rows: Array | slice) -> Array:
        """Return the selected rows, C-ordered. They may be a view, so do not write to them."""
        return np.ascontiguousarray(self.matrix[rows])
