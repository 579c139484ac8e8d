"""Symmetric matrices with a correction of low rank, which would make a sparse one dense."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skcompo._utils.typing import Floats

# A sparse product takes as long for each entry that is not 0 as a dense one does for 50 entries.
# Its overhead is that of 500 entries a row.
_COST_OF_ENTRY, _COST_OF_ROW = 50, 500


@dataclass(frozen=True)
class CorrectedMatrix:
    """The symmetric matrix ``core + left @ right.T``, with shapes (N, N), (N, k) and (N, k)."""

    core: Floats
    left: Floats
    right: Floats

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        return cls(matrix, matrix[:, :0], matrix[:, :0])

    def plus(self, left: Floats, right: Floats) -> Self:
        """This matrix plus ``left @ right.T``."""
        return type(self)(self.core, np.hstack([self.left, left]), np.hstack([self.right, right]))

    def projected(self, along: Floats, normals: Floats) -> Self:
        """``P @ self @ P.T`` for the oblique projection ``P = I - along @ normals.T``.

        Both have shape (N, k), and ``normals.T @ along`` is the identity.
        """
        image = self.core @ normals + self.left @ (self.right.T @ normals)
        image -= along @ (normals.T @ image) / 2
        return self.plus(np.hstack([along, image]), -np.hstack([image, along]))

    @cached_property
    def dense(self) -> Floats:
        if not self.left.size:
            return self.core
        result = self.left @ self.right.T
        result += self.core
        return result

    def times(self, rows: Floats) -> Floats:
        """``rows @ self``, by whichever way is quicker."""
        if self._sparse_core is None:
            return rows @ self.dense
        product = rows @ self.left @ self.right.T
        product += rows @ self._sparse_core
        return product

    @cached_property
    def _sparse_core(self) -> sparse.csr_array | None:
        spare = self.core.size - _COST_OF_ROW * len(self.core)
        is_quicker = spare > 0 and _COST_OF_ENTRY * np.count_nonzero(self.core) < spare
        return sparse.csr_array(self.core) if is_quicker else None


def project(matrix: Floats, along: Floats, normals: Floats) -> Floats:
    """As :meth:`CorrectedMatrix.projected`. It costs N²k, where forming P would cost N³."""
    return CorrectedMatrix.of(matrix).projected(along, normals).dense
