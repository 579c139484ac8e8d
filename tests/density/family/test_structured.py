import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skcompo._density.family.structured import StructuredMatrix

SIZE = 900


def example(n_linked, density=0.5):
    """A matrix whose core is indefinite, in both forms."""
    rng = np.random.default_rng(0)
    linked = np.sort(rng.choice(SIZE, n_linked, replace=False))
    half = sparse.random(n_linked, n_linked, density, random_state=0).toarray() / SIZE
    block, added = half + half.T + np.eye(n_linked), np.append(-4, rng.random(SIZE - 1))
    core = np.eye(SIZE)
    core[np.ix_(linked, linked)] = block
    matrix = StructuredMatrix.within_identity(block, linked, SIZE).plus_diagonal(added)
    factors = np.column_stack([np.eye(SIZE)[0] * 3, rng.normal(size=SIZE)])
    return matrix.plus(factors, factors), core + np.diag(added) + factors @ factors.T


@pytest.mark.parametrize(
    ("n_linked", "density"), [(0, 0), (40, 0.5), (650, 0.001), (SIZE, 0.001), (SIZE, 0.5)]
)
def test_it_multiplies_as_its_dense_form_does(n_linked, density):
    (matrix, dense), rng = example(n_linked, density), np.random.default_rng(1)
    assert matrix.is_dense == (n_linked == SIZE)
    rows, scales = rng.normal(size=(5, SIZE)), rng.uniform(0.5, 2, SIZE)
    along, normals = np.ones((SIZE, 1)), rng.dirichlet(np.ones(SIZE))[:, None]
    projection, scaled = np.eye(SIZE) - along @ normals.T, dense * np.outer(scales, scales)
    expected = projection @ scaled @ projection.T
    matrix = matrix.scaled(scales).projected(along, normals)
    assert_allclose(matrix.dense, expected, atol=1e-10)
    parts = np.arange(0, SIZE, 7)
    assert_allclose(matrix.submatrix(parts), expected[np.ix_(parts, parts)], atol=1e-10)
    assert_allclose(matrix.diag, np.diag(expected), atol=1e-10)
    assert_allclose(matrix.times(rows), rows @ expected, atol=1e-9)


@pytest.mark.parametrize("n_linked", [0, 40, SIZE])
def test_its_inverse_keeps_small_entries_beside_exact_ones(n_linked):
    matrix, dense = example(n_linked)
    added = np.where(np.arange(SIZE) % 3 == 1, 1e14, 0.1)
    total = dense + np.diag(added)
    scales = np.outer(np.diag(total) ** -0.5, np.diag(total) ** -0.5)
    expected = np.linalg.inv(total * scales) * scales
    inverse, log_det = matrix.inverse(added)
    assert_allclose(inverse.diag, np.diag(expected), rtol=1e-9)
    assert_allclose(matrix.diag_of_product(inverse), np.vecdot(dense, expected), rtol=1e-8)
    assert log_det == pytest.approx(np.linalg.slogdet(total)[1], abs=1e-7)
