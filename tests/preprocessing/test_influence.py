import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.pipeline import make_pipeline

from skcompo.preprocessing import Closure, NetworkInfluence

GENES = ["SRC", "TP53", "EP300"]
CHAIN = pd.DataFrame([[0, 1, 0], [1, 0, 1], [0, 1, 0]], index=GENES, columns=GENES)
EXPRESSION = pd.DataFrame([[1.0, 2, 3], [4, 1, 1]], columns=GENES, index=["t1", "t2"])


@pytest.mark.parametrize("density", [0.01, 0.5])
@pytest.mark.parametrize("container", [np.asarray, sparse.coo_matrix])
def test_result_is_stationary_under_the_walk(density, container):
    rng = np.random.default_rng(0)
    weights = rng.random((100, 100)) * (rng.random((100, 100)) < density) + np.eye(100, k=1)
    weights += weights.T
    expression = rng.lognormal(size=(3, 100))
    influence = NetworkInfluence(container(weights)).fit_transform(expression)
    for shares, levels in zip(influence, expression, strict=True):
        steps = weights * levels / (weights @ levels)[:, None]
        assert_allclose(shares @ steps, shares)
        assert shares.sum() == pytest.approx(1)


def test_default_joins_every_pair():
    expression = [[1, 2, 3], [1e20, 1, 1]]
    assert_allclose(
        NetworkInfluence().fit_transform(expression),
        NetworkInfluence(1 - np.eye(3)).fit_transform(expression),
    )


def test_genes_are_matched_by_label():
    expected = NetworkInfluence(CHAIN.to_numpy()).fit_transform(EXPRESSION)
    larger = CHAIN.reindex(
        index=["TP53", "MYC", "SRC", "EP300"], columns=["MYC", "EP300", "SRC", "TP53"], fill_value=1
    )
    assert_allclose(NetworkInfluence(larger).fit_transform(EXPRESSION), expected)


def test_labelled_network_is_not_matched_by_position_where_a_pipeline_drops_labels():
    order = ["TP53", "SRC", "EP300"]
    steps = make_pipeline(Closure(), NetworkInfluence(CHAIN.loc[order, order]))
    with pytest.raises(ValueError, match=r"adjacency is labelled but X is not.*set_output"):
        steps.fit(EXPRESSION)
    unlabelled = NetworkInfluence(pd.DataFrame(CHAIN.to_numpy()))
    expected = unlabelled.fit_transform(EXPRESSION.to_numpy())
    assert_allclose(steps.set_output(transform="pandas").fit_transform(EXPRESSION), expected)


@pytest.mark.parametrize(
    ("adjacency", "message"),
    [
        (CHAIN.iloc[:2, :2], "'EP300' of X is missing"),
        (np.ones((2, 2)), "has shape"),
        (-CHAIN, "negative at row 'SRC', column 'TP53'"),
        (CHAIN.replace(0, np.nan), "adjacency .* NaN"),
        (0 * CHAIN, "Row 't1' expresses no two"),
    ],
)
def test_bad_network(adjacency, message):
    with pytest.raises(ValueError, match=message):
        NetworkInfluence(adjacency).fit_transform(EXPRESSION)


def test_half_a_matrix_warns():
    with pytest.warns(UserWarning, match="not symmetric"):
        NetworkInfluence(np.triu(CHAIN)).fit(EXPRESSION)
