import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.datasets import make_logit_normal
from skcompo.network import edges
from skcompo.plotting import NetworkDisplay


@pytest.fixture(scope="module")
def model():
    X = make_logit_normal(100, 8, spread=0.2, random_state=0).data
    return CompositionalMaxEnt().fit(pd.DataFrame(X, columns=list("abcdefgh")))


@pytest.mark.parametrize("layout", ["circle", "spring"])
def test_edges_join_the_strongest_pairs_and_show_their_sign(model, layout):
    display = NetworkDisplay.from_estimator(model, max_edges=6, layout=layout)
    strongest = edges(model)[:6][::-1]
    where = {text.get_text(): text.xy for text in display.ax_.texts}
    for path, edge in zip(display.edges_.get_segments(), strongest.itertuples(), strict=True):
        assert_allclose(path[[0, -1]], [where[edge.source], where[edge.target]], atol=1e-12)
    red, _, blue, _ = display.edges_.get_colors().T
    assert_array_equal(red > blue, strongest.coupling > 0)
    assert_array_equal([not dashes for _, dashes in display.edges_.get_linestyles()], red > blue)
    assert (
        np.ptp(display.edges_.get_linewidths() / strongest.partial_correlation.abs() ** 0.5) < 1e-9
    )
    assert "strongest 6 of 28" in display.ax_.get_legend().get_title().get_text()


@pytest.mark.parametrize(("node_size", "attribute"), [("mean", "mean_"), ("fields", "fields_")])
def test_nodes_grow_with_their_value(model, node_size, attribute):
    sizes = NetworkDisplay.from_estimator(model, node_size=node_size).nodes_.get_sizes()
    assert_array_equal(np.argsort(sizes), np.argsort(getattr(model, attribute)))
    assert sizes.max() < 10 * sizes.min()


def test_draws_just_the_listed_edges(model):
    for listed in ([("c", "a"), ("b", "h")], pd.DataFrame({"s": ["c", "b"], "t": ["a", "h"]})):
        pairs = NetworkDisplay.from_estimator(model, edges=listed).pairs_
        assert sorted(pairs.tolist()) == [[0, 2], [1, 7]]


def test_a_layout_can_be_reused(model):
    first = NetworkDisplay.from_estimator(model, layout="spring", max_edges=5)
    second = NetworkDisplay.from_estimator(model, layout=first.positions_)
    assert_array_equal(first.positions_, second.positions_)


@pytest.mark.parametrize("layout", ["circle", "spring"])
def test_no_edges_equal_nodes_and_odd_labels(layout, odd_labels, drawn_texts):
    display = NetworkDisplay(np.zeros((4, 4)), labels=odd_labels, node_values=[1, 1, 1, 1])
    texts = drawn_texts(display.plot(layout=layout))
    assert {*odd_labels, "no coupling differs from 0"} <= set(texts)


def test_a_dense_boolean_network_keeps_every_edge():
    display = NetworkDisplay(np.ones((9, 9), dtype=bool)).plot()
    assert len(display.edges_.get_segments()) == 36


@pytest.mark.parametrize("layout", ["circle", "spring"])
@pytest.mark.parametrize("n_parts", [3, 127])
def test_every_label_is_readable(n_parts, layout, assert_readable):
    labels = [str(300_000 + part) for part in range(n_parts)]
    weights = np.asfortranarray(make_logit_normal(1, n_parts, random_state=0).network)
    display = NetworkDisplay(weights, labels=labels).plot(layout=layout)
    assert_readable(display.figure_, display.ax_.texts, labels)
    on_page = display.ax_.transData.transform(display.positions_) * 72 / display.figure_.dpi
    assert pdist(on_page).min() > np.sqrt(display.nodes_.get_sizes().max())


def test_refuses_with_the_cause(model):
    logit_normal = LogitNormalCompositional().fit(make_logit_normal(20, 4).data)
    with pytest.raises(ValueError, match="no fields"):
        NetworkDisplay.from_estimator(logit_normal, node_size="fields")
    with pytest.raises(ValueError, match="'z', which is no column"):
        NetworkDisplay.from_estimator(model, edges=[("a", "z")])
    with pytest.raises(ValueError, match="symmetric"):
        NetworkDisplay([[0, 1], [0, 0]]).plot()
