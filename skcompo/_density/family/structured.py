"""Symmetric matrices that are cheap to multiply and to invert, however many parts there are.

A sparse network links only some of the parts, and a wide table shows only a few factors. Unobserved
levels and boundaries then add terms of low rank, which would make either matrix dense.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skcompo._density.family.linalg import add_to_diagonal, invert_positive, submatrix
from skcompo._utils.typing import Floats, Integers

# With fewer parts than this outside the block, the structure costs more than it saves.
_FEWEST_UNLINKED = 150
# The cost of a sparse product, for each nonzero entry and for each row, where one entry of a dense
# product costs 1.
_COST_OF_ENTRY, _COST_OF_ROW = 50, 500


@dataclass(frozen=True)
class StructuredMatrix:
    """The sum of a diagonal matrix, a dense block among the ``linked`` parts, and ``left right'``.

    The first two terms are called its core.

    Attributes
    ----------
    diagonal_term : ndarray of shape (n_parts,)
    linked : ndarray of shape (n_linked,)
        In ascending order.
    block : ndarray of shape (n_linked, n_linked)
    left, right : ndarray of shape (n_parts, rank)
    """

    diagonal_term: Floats
    linked: Integers
    block: Floats
    left: Floats
    right: Floats

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        size, no_columns = len(matrix), np.empty((len(matrix), 0))
        return cls(np.zeros(size), np.arange(size), matrix, no_columns, no_columns)

    @classmethod
    def within_identity(cls, block: Floats, linked: Integers, size: int) -> Self:
        """The identity matrix, with this block in place of the linked parts' rows and columns."""
        diagonal, no_columns = np.ones(size), np.empty((size, 0))
        diagonal[linked] = 0
        matrix = cls(diagonal, linked, block, no_columns, no_columns)
        is_worthwhile = size - len(linked) >= max(_FEWEST_UNLINKED, size / 4)
        return matrix if is_worthwhile else cls.of(matrix.dense)

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls.within_identity(np.empty((0, 0)), np.arange(0), size)

    def __len__(self) -> int:
        return len(self.diagonal_term)

    @property
    def is_dense(self) -> bool:
        return len(self.linked) == len(self.diagonal_term)

    def plus(self, left: Floats, right: Floats) -> Self:
        """This matrix plus ``left @ right.T``."""
        left = np.concatenate([self.left, left], axis=1)
        right = np.concatenate([self.right, right], axis=1)
        return type(self)(self.diagonal_term, self.linked, self.block, left, right)

    def plus_diagonal(self, values: Floats) -> Self:
        return type(self)(
            self.diagonal_term + values, self.linked, self.block, self.left, self.right
        )

    def scaled(self, factors: Floats) -> Self:
        """With each row and each column multiplied by its factor."""
        of_linked, column = factors[self.linked], factors[:, None]
        block = self.block * of_linked
        block *= of_linked[:, None]
        diagonal = self.diagonal_term * factors**2
        return type(self)(diagonal, self.linked, block, self.left * column, self.right * column)

    def projected(self, along: Floats, normals: Floats) -> Self:
        """``P @ self @ P.T`` for the oblique projection ``P = I - along @ normals.T``.

        Both have shape (n_parts, k), and ``normals.T @ along`` is the identity.
        """
        image = self.times_by_terms(normals.T).T
        image -= along @ (normals.T @ image) / 2
        return self.plus(np.hstack([along, image]), -np.hstack([image, along]))

    def to_dense(self) -> Floats:
        """A new array."""
        result = np.dot(self.left, self.right.T)  # At ranks 0 and 1, the @ operator is slow.
        if self.is_dense:
            result += self.block
        else:
            result[np.ix_(self.linked, self.linked)] += self.block
        result.flat[:: len(self) + 1] += self.diagonal_term
        return result

    def submatrix(self, parts: Integers) -> Floats:
        """The dense matrix of these rows and columns, which are in ascending order."""
        if self.is_dense:
            return submatrix(self.dense, parts)
        _, in_parts, in_block = np.intersect1d(parts, self.linked, True, return_indices=True)
        block, left, right = submatrix(self.block, in_block), self.left[parts], self.right[parts]
        return type(self)(self.diagonal_term[parts], in_parts, block, left, right).to_dense()

    @property
    def paired(self) -> Integers:
        """The parts whose rows may have an entry off the diagonal."""
        return np.arange(len(self)) if self.left.size else self.linked

    @cached_property
    def dense(self) -> Floats:
        """As ``to_dense``, for a matrix that is read many times. It must not be modified."""
        is_block = self.is_dense and not (self.left.size or self.diagonal_term.any())
        return self.block if is_block else self.to_dense()

    @cached_property
    def diag(self) -> Floats:
        """The diagonal of the whole matrix."""
        result = np.vecdot(self.left, self.right) + self.diagonal_term
        result[self.linked] += self.block.diagonal()
        return result

    def times(self, rows: Floats) -> Floats:
        """``rows @ self``, by whichever way is quickest for many rows."""
        if self.is_dense and self._sparse_block is None:
            return rows @ self.dense
        block = self.block if self._sparse_block is None else self._sparse_block
        return replace(self, block=block).times_by_terms(rows)

    def times_by_terms(self, rows: Floats) -> Floats:
        """``rows @ self``, term by term."""
        product = self._core_times(rows)
        if self.left.size:
            product += np.dot(rows @ self.left, self.right.T)
        return product

    def diag_of_product(self, other: "StructuredMatrix") -> Floats:
        """The diagonal of ``self @ other``, where both have the same linked parts."""
        if self.is_dense:
            return np.vecdot(self.dense, other.dense)
        result = self.diagonal_term * other.diagonal_term
        result[self.linked] = np.vecdot(self._linked_core(), other._linked_core())
        result += np.vecdot(self._core_times(other.left.T).T, other.right)
        return result + np.vecdot(self.left, other.times_by_terms(self.right.T).T)

    def inverse(self, added: Floats) -> tuple["StructuredMatrix", float]:
        """The inverse and the log determinant of this matrix plus ``diag(added)``.

        That must be positive definite. Its core need only be invertible.
        """
        if self.is_dense:
            dense, log_det = invert_positive(add_to_diagonal(self.dense, added))
            return self.of(dense), log_det
        core, log_det = self.plus_diagonal(added)._inverse_of_core()
        # Woodbury's identity, and the matrix determinant lemma.
        left, right = (core.times_by_terms(each.T) for each in (self.left, self.right))
        capacitance = add_to_diagonal(right @ self.left, 1)
        inverse = core.plus(left.T, -np.linalg.solve(capacitance, right).T)
        return inverse, log_det + float(np.linalg.slogdet(capacitance)[1])

    def _inverse_of_core(self) -> tuple[Self, float]:
        """Also returns the logarithm of the core's absolute determinant."""
        block, diagonal = self._linked_core(), self.diagonal_term.copy()
        # In standard units, because pivoting would lose the small entries beside large ones.
        diagonal[self.linked] = np.abs(block.diagonal())
        scales = np.outer(diagonal[self.linked] ** -0.5, diagonal[self.linked] ** -0.5)
        block *= scales
        log_det = np.linalg.slogdet(block)[1] + np.log(np.abs(diagonal)).sum()
        diagonal[self.linked], no_columns = np.inf, self.left[:, :0]
        inverse = np.linalg.inv(block) * scales
        return type(self)(1 / diagonal, self.linked, inverse, no_columns, no_columns), log_det

    def _linked_core(self) -> Floats:
        return add_to_diagonal(self.block, self.diagonal_term[self.linked])

    def _core_times(self, rows: Floats) -> Floats:
        product = rows * self.diagonal_term
        linked = slice(None) if self.is_dense else self.linked
        product[..., linked] += rows[..., linked] @ self.block
        return product

    @cached_property
    def _sparse_block(self) -> sparse.csr_array | None:
        spare = self.block.size - _COST_OF_ROW * len(self.block)
        is_quicker = spare > 0 and _COST_OF_ENTRY * np.count_nonzero(self.block) < spare
        return sparse.csr_array(self.block) if is_quicker else None
