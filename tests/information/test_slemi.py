import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.baselines import slemi
from skcompo import ChannelCapacity
from tests.information.studies import shifted

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")


def published(**options):
    return ChannelCapacity(method="slemi", max_iter=100, tol=0, **options)


@pytest.mark.parametrize(
    ("name", "columns", "capacity", "information", "digits"),
    [
        ("nfkb", "response_0", 0.054705, 0.021224, 1e-4),
        ("nfkb", "response_21", 0.971007, 0.635426, 1e-4),
        ("nfkb", "response_90", 0.342089, 0.144765, 1e-4),
        ("nfkb", "response", 1.122202, 0.811740, 1e-4),
        ("nfkb_23_times", r"^t\d", 1.203497, 0.934653, 1e-4),
        ("slemi_manual", "^y", 1.578707, 1.48, 5e-3),
    ],
)
def test_gives_the_digits_of_the_r_package(
    read_table, name, columns, capacity, information, digits
):
    table = read_table(name)
    model = published().fit(table.filter(regex=columns), table.iloc[:, 0])
    assert model.capacity_ == pytest.approx(capacity, abs=1e-4)
    assert model.mutual_information_ == pytest.approx(information, abs=digits)


def test_gives_the_pcd_of_the_r_package(read_table):
    table = read_table("nfkb")
    model = published().fit(table.drop(columns="signal"), table["signal"])
    assert_allclose(model.pcd_table(), read_table("nfkb_slemi_pcd", index_col=0), atol=1e-3)


def test_the_default_tolerance_goes_on_to_the_limit(read_table):
    table = read_table("nfkb")
    X, y = table[["response_0"]], table["signal"]
    limit = ChannelCapacity(method="slemi", tol=0, max_iter=5000).fit(X, y).capacity_
    assert limit == pytest.approx(0.0603, abs=1e-4)
    assert ChannelCapacity(method="slemi").fit(X, y).capacity_ == pytest.approx(limit, abs=1e-5)


@pytest.mark.parametrize(
    "classifier",
    [None, make_pipeline(StandardScaler(), LogisticRegression(C=1e9, tol=1e-9, max_iter=1000))],
)
def test_matches_the_plain_implementation_on_unequal_inputs(classifier):
    X, y = shifted(200, 4, 3)
    rows = np.random.default_rng(0).permutation(650)
    capacity, information, pcd = slemi(X[rows], y[rows])
    model = published(estimator=classifier).set_params(cv=2)
    with pytest.warns(UserWarning, match="only 49 cells"):
        model.fit(X[:649], y[:649])
    model.fit(X[rows], y[rows])
    assert_allclose(
        [model.capacity_, model.mutual_information_], [capacity, information], atol=1e-5
    )
    assert_allclose(model.pcd_, pcd, atol=1e-5)
    assert model.score(X[rows], y[rows]) == pytest.approx(model.mutual_information_)


def test_separable_inputs_reach_the_ceiling(read_table):
    table = read_table("erk")
    model = ChannelCapacity(method="slemi").fit(table.filter(regex=r"^t\d"), table["dose"])
    assert model.capacity_ == pytest.approx(2, abs=1e-3)


def test_in_sample_scoring_finds_information_in_noise():
    X, y = shifted(shift=0)
    assert published(estimator=KNeighborsClassifier(1)).fit(X, y).capacity_ == pytest.approx(
        np.log2(3)
    )


@pytest.mark.parametrize("method", ["slemi", "heldout"])
def test_too_few_iterations_warn(method):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        ChannelCapacity(method=method, max_iter=2).fit(*shifted())


def test_class_weights_follow_their_inputs_into_each_pair():
    X, y = shifted()
    weighted, plain = (
        ChannelCapacity(LogisticRegression(class_weight=weights), method="slemi").fit(X, y).pcd_
        for weights in ({0: 20}, None)
    )
    assert weighted[1, 2] == pytest.approx(plain[1, 2])
    assert weighted[0, 1] != pytest.approx(plain[0, 1], abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_separable_inputs_with_wild_outliers_converge(seed):
    y, normals = np.arange(60) % 3, np.random.default_rng(seed).normal(size=(60, 26))
    X = np.c_[np.exp(5 * normals), normals > 1]
    with pytest.warns(UserWarning, match="has only 20 cells") as caught:
        model = ChannelCapacity(method="slemi").fit(X, y)
    assert len(caught) == 1
    assert model.capacity_ == pytest.approx(np.log2(3), abs=0.01)
