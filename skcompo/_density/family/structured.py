"""Symmetric matrices that are cheap to multiply and to invert, however many parts there are.

A sparse network links only some of the parts, and a wide table shows only a few factors. Unobserved
levels and boundaries then add terms of low rank, which would make either matrix dense.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skcompo._density.family.linalg import add_to_diagonal, invert_positive
from skcompo._utils.typing import Floats, Integers

# With fewer parts than this outside the block, the structure costs more than it saves.
_FEWEST_UNLINKED = 150
# A sparse product takes as long for each entry that is not 0 as a dense one does for 50 entries.
# Its overhead is that of 500 entries a row.
_COST_OF_ENTRY, _COST_OF_ROW = 50, 500


@dataclass(frozen=True)
class StructuredMatrix:
    """The sum of a diagonal matrix, a dense block among the ``linked`` parts, and ``left right'``.

    The first two terms are called its core.

    Attributes
    ----------
    diagonal : ndarray of shape (n_parts,)
    linked : ndarray of shape (n_linked,)
        In ascending order.
    block : ndarray of shape (n_linked, n_linked)
    left, right : ndarray of shape (n_parts, rank)
    """

    diagonal: Floats
    linked: Integers
    block: Floats
    left: Floats
    right: Floats

    @classmethod
    def of(cls, matrix: Floats, linked: Integers | None = None) -> Self:
        """From a dense matrix. If ``linked`` is given, it is diagonal outside those parts."""
        size, no_columns = len(matrix), np.empty((len(matrix), 0))
        if linked is None or size - len(linked) < max(_FEWEST_UNLINKED, size / 4):
            return cls(np.zeros(size), np.arange(size), matrix, no_columns, no_columns)
        diagonal = matrix.diagonal().copy()
        diagonal[linked] = 0
        return cls(diagonal, linked, matrix[np.ix_(linked, linked)], no_columns, no_columns)

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls.of(np.eye(size), np.arange(0))

    def __len__(self) -> int:
        return len(self.diagonal)

    @property
    def is_dense(self) -> bool:
        return len(self.linked) == len(self.diagonal)

    def plus(self, left: Floats, right: Floats) -> Self:
        """This matrix plus ``left @ right.T``."""
        left = np.concatenate([self.left, left], axis=1)
        right = np.concatenate([self.right, right], axis=1)
        return type(self)(self.diagonal, self.linked, self.block, left, right)

    def plus_diagonal(self, values: Floats) -> Self:
        return type(self)(self.diagonal + values, self.linked, self.block, self.left, self.right)

    def scaled(self, factors: Floats) -> Self:
        """With each row and each column multiplied by its factor."""
        of_linked, column = factors[self.linked], factors[:, None]
        block = self.block * of_linked
        block *= of_linked[:, None]
        diagonal = self.diagonal * factors**2
        return type(self)(diagonal, self.linked, block, self.left * column, self.right * column)

    def projected(self, along: Floats, normals: Floats) -> Self:
        """``P @ self @ P.T`` for the oblique projection ``P = I - along @ normals.T``.

        Both have shape (n_parts, k), and ``normals.T @ along`` is the identity.
        """
        image = self.times_few(normals.T).T
        image -= along @ (normals.T @ image) / 2
        return self.plus(np.hstack([along, image]), -np.hstack([image, along]))

    def to_dense(self) -> Floats:
        """A new array."""
        result = self.left @ self.right.T
        if self.is_dense:
            result += self.block
        else:
            result[np.ix_(self.linked, self.linked)] += self.block
        result.flat[:: len(self) + 1] += self.diagonal
        return result

    @cached_property
    def dense(self) -> Floats:
        """As ``to_dense``, for a matrix that is read many times."""
        is_block = self.is_dense and not (self.left.size or self.diagonal.any())
        return self.block if is_block else self.to_dense()

    @cached_property
    def diag(self) -> Floats:
        """The diagonal of the whole matrix."""
        result = np.vecdot(self.left, self.right) + self.diagonal
        result[self.linked] += self.block.diagonal()
        return result

    def times(self, rows: Floats) -> Floats:
        """``rows @ self``, by whichever way is quickest for many rows."""
        if self.is_dense and self._sparse_block is None:
            return rows @ self.dense
        block = self.block if self._sparse_block is None else self._sparse_block
        return replace(self, block=block).times_few(rows)

    def times_few(self, rows: Floats) -> Floats:
        """``rows @ self``, term by term."""
        product = self._core_times(rows)
        if self.left.size:
            product += rows @ self.left @ self.right.T
        return product

    def diag_of_product(self, other: "StructuredMatrix") -> Floats:
        """The diagonal of ``self @ other``, where both have the same linked parts."""
        if self.is_dense:
            return np.vecdot(self.dense, other.dense)
        result = self.diagonal * other.diagonal
        result[self.linked] = np.vecdot(self._linked_core(), other._linked_core())
        result += np.vecdot(self._core_times(other.left.T).T, other.right)
        return result + np.vecdot(self.left, other.times_few(self.right.T).T)

    def inverse(self, added: Floats) -> tuple["StructuredMatrix", float]:
        """The inverse and the log determinant of this matrix plus ``diag(added)``.

        That must be positive definite. Its core need not be.
        """
        if self.is_dense:
            inverse, log_det = invert_positive(add_to_diagonal(self.dense, added))
            return self.of(inverse), log_det
        core, log_det = self.plus_diagonal(added)._inverse_of_core()
        # Woodbury's identity, and the matrix determinant lemma.
        left, right = (core.times_few(each.T) for each in (self.left, self.right))
        capacitance = add_to_diagonal(right @ self.left, 1)
        inverse = core.plus(left.T, -np.linalg.solve(capacitance, right).T)
        return inverse, log_det + float(np.linalg.slogdet(capacitance)[1])

    def _inverse_of_core(self) -> tuple[Self, float]:
        """Also returns the logarithm of the core's absolute determinant."""
        block, diagonal = self._linked_core(), self.diagonal.copy()
        # In standard units, because pivoting would lose the small entries beside large ones.
        diagonal[self.linked] = np.abs(block.diagonal())
        scales = np.outer(diagonal[self.linked] ** -0.5, diagonal[self.linked] ** -0.5)
        block *= scales
        log_det = np.linalg.slogdet(block)[1] + np.log(np.abs(diagonal)).sum()
        diagonal[self.linked], no_columns = np.inf, self.left[:, :0]
        inverse = np.linalg.inv(block) * scales
        return type(self)(1 / diagonal, self.linked, inverse, no_columns, no_columns), log_det

    def _linked_core(self) -> Floats:
        return add_to_diagonal(self.block, self.diagonal[self.linked])

    def _core_times(self, rows: Floats) -> Floats:
        product = rows * self.diagonal
        linked = slice(None) if self.is_dense else self.linked
        product[..., linked] += rows[..., linked] @ self.block
        return product

    @cached_property
    def _sparse_block(self) -> sparse.csr_array | None:
        spare = self.block.size - _COST_OF_ROW * len(self.block)
        is_quicker = spare > 0 and _COST_OF_ENTRY * np.count_nonzero(self.block) < spare
        return sparse.csr_array(self.block) if is_quicker else None


def project(matrix: Floats, along: Floats, normals: Floats) -> Floats:
    """As :meth:`StructuredMatrix.projected`. It costs N²k, where forming P would cost N³."""
    image = matrix @ normals
    image -= along @ (normals.T @ image) / 2
    result = np.concatenate([along, image], axis=1) @ np.concatenate([image, along], axis=1).T
    return np.subtract(matrix, result, out=result)
