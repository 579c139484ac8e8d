import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.datasets import make_maxent
from skcompo.network import edges, to_networkx
from skcompo.preprocessing import CLR

TABLE = pd.DataFrame(make_maxent(200, 6, random_state=0).data, columns=list("abcdef"))


@pytest.mark.parametrize("density", [CompositionalMaxEnt, LogitNormalCompositional])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_table_matches_the_matrices(density, l1_ratio):
    model = density(0.1, l1_ratio=l1_ratio).fit(TABLE)
    table = edges(model)
    pairs = tuple(TABLE.columns.get_indexer(table[end]) for end in ("source", "target"))
    assert_array_equal(table.coupling, model.couplings_[pairs])
    assert_array_equal(table.partial_correlation, model.partial_correlations_[pairs])
    assert_array_equal(table.interaction, model.interactions_[pairs])
    assert table.partial_correlation.abs().is_monotonic_decreasing
    assert len(table) == np.count_nonzero(np.triu(model.couplings_))
    assert (len(table) < 15) == (l1_ratio == 1)


def test_empty_network():
    model = LogitNormalCompositional(10, l1_ratio=1).fit(TABLE)
    assert edges(model).shape == (0, 5)
    assert list(to_networkx(model)) == list("abcdef")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_graph_of_listed_edges_carries_their_columns(frame, tmp_path):
    model = CompositionalMaxEnt().fit(TABLE)
    listed = frame({"source": ["c", "b"], "target": ["a", "f"], "frequency": [0.9, 0.8]})
    nx.write_graphml(to_networkx(model, edges=listed), tmp_path / "stable.graphml")
    graph = nx.read_graphml(tmp_path / "stable.graphml")
    assert len(graph) == 6 and graph.number_of_edges() == 2
    assert graph["a"]["c"] == {**to_networkx(model)["a"]["c"], "frequency": 0.9}
    assert to_networkx(model, edges=listed[:0]).number_of_edges() == 0


def test_three_parts_are_ranked_by_interaction():
    model = CompositionalMaxEnt().fit(TABLE[["a", "b", "c"]])
    with pytest.warns(UserWarning, match="three parts or fewer"):
        table, graph = edges(model), to_networkx(model)
    assert len(table) == 3 and table.interaction.abs().is_monotonic_decreasing
    assert graph["a"]["b"]["weight"] == model.interactions_[0, 1]


def test_graphml_round_trip_keeps_awkward_and_repeated_labels(tmp_path):
    labels = ["<Ca & Mg>", "unknown", "unknown", "unknown (2)", 7, "$β$\x0b"]
    model = CompositionalMaxEnt().fit(TABLE.set_axis(labels, axis=1))
    nx.write_graphml(to_networkx(model), tmp_path / "network.graphml")
    graph = nx.read_graphml(tmp_path / "network.graphml")
    assert list(graph) == ["<Ca & Mg>", "unknown", "unknown (3)", "unknown (2)", "7", r"$β$\x0b"]
    assert_array_equal(nx.to_numpy_array(graph), model.partial_correlations_)
    assert graph.nodes["7"] == {"mean_share": model.mean_[4], "field": model.fields_[4]}


def test_other_models_are_refused():
    with pytest.raises(NotFittedError):
        edges(LogitNormalCompositional())
    with pytest.raises(TypeError, match="CLR has no network"):
        edges(CLR().fit(TABLE))


def test_no_number_is_saved_under_the_name_that_cytoscape_keeps_for_text():
    model = CompositionalMaxEnt().fit(TABLE)
    for listed in (None, edges(model)):
        edge = to_networkx(model, edges=listed)["a"]["b"]
        assert edge["interaction_K"] == model.interactions_[0, 1] and "interaction" not in edge
    described = edges(model).assign(interaction="competes")
    assert to_networkx(model, edges=described)["a"]["b"]["interaction"] == "competes"


def test_gaps_dates_and_control_characters_in_listed_columns_can_be_saved(tmp_path):
    listed = pd.DataFrame(
        {
            "source": ["a", "a"],
            "target": ["b", "c"],
            "note\x01": ["x\x0by", None],
            "n": pd.array([None, 3], dtype="Int64"),
            "upper": [np.inf, np.nan],
            "day": pd.to_datetime(["2024-03-01", None]),
        }
    )
    model = CompositionalMaxEnt().fit(TABLE)
    nx.write_graphml(to_networkx(model, edges=listed), tmp_path / "network.graphml")
    saved, plain = nx.read_graphml(tmp_path / "network.graphml")["a"], to_networkx(model)["a"]
    extras = {r"note\x01": r"x\x0by", "upper": np.inf, "day": "2024-03-01 00:00:00"}
    assert saved["b"] == plain["b"] | extras
    assert saved["c"] == plain["c"] | {"n": 3}
