import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

from benchmarks import studies
from benchmarks.network_inference import TABLES, edge_estimates, judge_edges, positions
from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.datasets import make_logit_normal, make_maxent
from skcompo.network import edges, stability, to_networkx
from skcompo.preprocessing import PrevalenceFilter

LASSO = LogitNormalCompositional(l1_ratio=1)
TRUTH = make_logit_normal(300, 20, graph="band", n_edges=6, random_state=0)
QUICK = {"n_resamples": 20, "alphas": [2, 1, 0.05]}


def linked_pairs(n_parts, n_edges, correlation):
    """Parts 0 and 1 are linked, then 2 and 3, and so on; all else is independent."""
    logs = np.random.default_rng(0).normal(size=(1000, n_parts))
    first, second = (logs[:, start : 2 * n_edges : 2] for start in (0, 1))
    second[:] = correlation * first + np.sqrt(1 - correlation**2) * second
    return np.exp(0.2 * logs)


@pytest.mark.parametrize("density", [LogitNormalCompositional, CompositionalMaxEnt])
@pytest.mark.parametrize(
    "name",
    ["deep counts, 200 x 60", "40 subjects, 5 visits each, x 30", "measured, 1,000 x 10, 6 edges"],
)
def test_intervals_cover_and_the_false_discovery_rate_holds(density, name):
    n_studies = 5 if "60" in name else 25
    results = [judge_edges(density, TABLES[name](seed)) for seed in range(n_studies)]
    absent_covered, edges_covered, false, found = np.mean(results, axis=0)
    assert 0.92 <= absent_covered <= 0.98
    assert 0.92 <= edges_covered <= 0.98
    assert false <= 0.07
    assert found >= 0.4


def test_studies_without_links_seldom_have_a_discovery():
    studies_ = (studies.linked_counts("deep", seed, 100, 15, n_edges=0) for seed in range(100))
    assert np.mean([judge_edges(LogitNormalCompositional, each)[2] for each in studies_]) <= 0.08


@pytest.mark.parametrize("density", [LogitNormalCompositional, CompositionalMaxEnt])
@pytest.mark.parametrize("simulate", [studies.confounded, studies.two_libraries])
def test_neither_covariates_nor_libraries_leave_a_stable_edge(density, simulate):
    study = simulate(0, n_edges=0)
    table = stability(density(l1_ratio=1, **study.settings), study.table, **QUICK).edges
    assert table.frequency.max() < 0.8


def test_the_figures_in_a_row_agree_with_each_other_and_with_the_graph():
    counts = studies.linked_counts("shallow", 0, n_parts=25, n_edges=25).table
    table = stability(LASSO, counts, **QUICK).edges
    assert table.partial_correlation.between(table.lower, table.upper).all()
    assert (np.sign(table.coupling) == np.sign(table.partial_correlation)).all()
    assert ((table.lower * table.upper > 0) == (table.p_value < 0.05)).all()
    graph = to_networkx(clone(LASSO).fit(counts), edges=table)
    weights = [graph[row.source][row.target]["weight"] for row in table.itertuples()]
    assert weights == table.partial_correlation.tolist()


@pytest.mark.parametrize("correlation", [0.7, -0.7])
def test_four_parts_warn_that_an_edge_may_be_its_twin(correlation):
    with pytest.warns(UserWarning, match="With four parts") as caught:
        table = stability(LogitNormalCompositional(), linked_pairs(4, 1, correlation)).edges
    assert caught[0].filename == __file__
    found = table.query("q_value < 0.05")
    assert set() < set(found.source + found.target) <= {"x0x1", "x2x3"}
    assert (found.partial_correlation * correlation > 0).all()


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(("n_parts", "correlation"), [(5, 0.7), (6, 0.9), (8, 0.99), (13, 0.99)])
def test_a_tight_pair_is_not_taken_for_links_among_the_other_parts(n_parts, correlation, l1_ratio):
    X = linked_pairs(n_parts, 1, correlation)
    strongest, *others = edges(CompositionalMaxEnt(l1_ratio=l1_ratio).fit(X)).itertuples()
    assert (strongest.source, strongest.target) == ("x0", "x1")
    assert strongest.partial_correlation == pytest.approx(correlation, abs=0.15)
    assert all(abs(edge.partial_correlation) < 0.2 for edge in others)


@pytest.mark.parametrize(("n_parts", "n_edges"), [(5, 0), (5, 1), (6, 3), (8, 4)])
def test_stars_looks_past_real_edges_that_enter_together(n_parts, n_edges):
    table = stability(LASSO, linked_pairs(n_parts, n_edges, 0.6), n_resamples=20).edges
    stable = table[table.stars_frequency >= 0.8]
    assert set(zip(*positions(stable), strict=True)) == {(2 * k, 2 * k + 1) for k in range(n_edges)}


def test_interval_width_is_the_sampling_error():
    X = np.random.default_rng(0).lognormal(size=(60, 1000, 10))
    table = pd.concat([edge_estimates(LASSO, each) for each in X])
    error = table.groupby(["source", "target"]).partial_correlation.std().mean()
    assert np.mean(table.upper - table.lower) == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_groups_stop_repeated_rows_from_narrowing_intervals():
    def width(X, **options):
        table = stability(LASSO, X[:, :6], **QUICK, **options).edges
        return np.mean(table.upper - table.lower)

    subjects = np.repeat(np.arange(300), 9)
    single = width(TRUTH.data)
    visits = TRUTH.data[subjects] * np.random.default_rng(0).lognormal(
        0, 1e-3, TRUTH.data[subjects].shape
    )
    assert width(visits, groups=subjects) == pytest.approx(single, rel=0.15)
    assert width(visits) < single / 2


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_true_edges_are_the_stable_ones(l1_ratio):
    model = LogitNormalCompositional(l1_ratio=l1_ratio)
    result = stability(model, TRUTH.data, n_resamples=30)
    table = result.edges
    is_edge = TRUTH.adjacency[positions(table)]
    assert table.stars_frequency[is_edge].min() == table.sign_agreement[is_edge].min() == 1
    assert table.stars_frequency[~is_edge].mean() < 0.15
    assert is_edge[:6].all()
    assert result.alpha == result.path.alpha.iloc[-2]
    assert result.path.instability.iloc[:-1].max() <= 0.05 < result.path.instability.iloc[-1]
    assert not hasattr(model, "couplings_")
    assert len(edges(model.fit(TRUTH.data)).merge(table, on=["source", "target"])) == len(
        edges(model)
    )


def test_stars_does_not_choose_a_network_that_is_stable_by_being_full():
    model = LogitNormalCompositional(l1_ratio=0.01)
    result = stability(model, TRUTH.data[:, :8], n_resamples=2, alphas=[0.01, 3, 100, 200])
    assert result.path.instability.iloc[-1] < 0.05
    assert result.alpha == 100


@pytest.mark.parametrize(("alphas", "advice"), [([2, 1], "lower"), ([0.05, 0.02], "higher")])
def test_choice_at_the_end_of_the_grid_warns(alphas, advice):
    with pytest.warns(UserWarning, match=f"end of the grid.*{advice}") as caught:
        stability(LASSO, TRUTH.data, n_resamples=2, alphas=alphas)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("density", [LogitNormalCompositional, CompositionalMaxEnt])
@pytest.mark.parametrize("alpha", ["auto", 0])
def test_nodes_stay_fixed_when_a_part_vanishes(density, alpha):
    table = pd.DataFrame(make_maxent(60, 5, depth=500, random_state=0).data, columns=list("abcde"))
    table["rare"], table["absent"] = 1 * (np.arange(60) == 7), 0
    options = {"method": "likelihood"} if density is CompositionalMaxEnt else {}
    model = make_pipeline(PrevalenceFilter(0.01), density(alpha, **options))
    result = stability(model, table, **QUICK).edges
    assert len(result) == 15 and set(result.target) == {*"bcde", "rare"}
    assert np.isfinite(result.iloc[:, 2:]).all(axis=None)


def test_form_order_and_group_names_do_not_matter():
    X, groups = TRUTH.data[:, :6], np.arange(300) // 2
    expected = stability(LASSO, X, groups=groups, **QUICK).edges
    renamed = pd.MultiIndex.from_arrays([-groups, ["mouse"] * 300])
    assert_frame_equal(
        stability(LASSO, sparse.csr_array(100 * X), groups=renamed, **QUICK).edges,
        expected,
        atol=1e-5,
    )
    backwards = pd.DataFrame(X).add_prefix("x").iloc[:, ::-1]
    result = stability(LASSO, backwards, groups=groups, **QUICK).edges
    assert_frame_equal(result.iloc[:, 2:], expected.iloc[:, 2:], atol=1e-5)


def test_unconverged_refits_are_reported_once():
    with pytest.warns(ConvergenceWarning) as caught:
        stability(LogitNormalCompositional(0.1, max_iter=1), TRUTH.data, **QUICK)
    assert sum("refits did not converge" in str(warning.message) for warning in caught) == 1


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (TRUTH.data[:, :3], {}, "three or fewer"),
        (TRUTH.data, {"groups": np.arange(300) % 3}, "at least 4 groups"),
        (TRUTH.data, {"groups": [1, 2]}, "300 rows"),
        (TRUTH.data, {"groups": [*range(299), None]}, "groups has 1 missing .* row 299"),
        (TRUTH.data, {"confidence": 95}, "between 0 and 1"),
        (TRUTH.data, {"alphas": [0, 1]}, "positive"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ValueError, match=message):
        stability(LASSO, X, **options)


@pytest.mark.parametrize("density", [LogitNormalCompositional, CompositionalMaxEnt])
def test_parts_that_were_measured_in_different_rows_get_no_link(density):
    X, model = linked_pairs(12, 0, 0), density(nan_policy="missing")
    X[:500, :2] = X[500:, 2:4] = np.nan
    X[:, :8][np.random.default_rng(0).random((1000, 8)) < 0.05] = np.nan
    assert np.abs(model.fit(X).partial_correlations_[:2, 2:4]).max() < 0.05
    apart = edge_estimates(model, X).query("source in ['x0', 'x1'] and target in ['x2', 'x3']")
    assert (apart.q_value > 0.05).all() and (apart.upper - apart.lower > 1.5).all()


def test_parts_that_are_missing_together_keep_their_link():
    X = linked_pairs(12, 1, 0.5)
    X[:500, :2] = np.nan
    edge = edge_estimates(LogitNormalCompositional(nan_policy="missing"), X)
    (edge,) = edge.query("source == 'x0' and target == 'x1'").itertuples()
    assert 0.35 < edge.lower < 0.5 < edge.upper
