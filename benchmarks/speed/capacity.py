"""Cases for channel capacity."""

import re

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import baselines
from benchmarks.speed.case import Case, case, responses, two_cores_against_one
from skcompo import ChannelCapacity, information
from skcompo.information._bound import ScoredCells, calibrate

SLEMI = {"method": "slemi", "max_iter": 100, "tol": 0}
NFKB = "NF-κB, 5 times", "NF-κB, 23 times"


for work, settings in ("published capacity fit", SLEMI), ("default capacity fit", {}):

    @case("rivals", work, *NFKB)
    def _(name, settings=settings):
        X, y = responses(name)
        return Case(
            lambda: ChannelCapacity(**settings).fit(X, y),
            lambda: baselines.slemi(X, y),
            "scikit-learn",
            lambda model, theirs: f"{model.capacity_:.4f} and {theirs[0]:.4f} bit",
        )


@case("rivals", "held-out capacity by ridge logistic regression", *NFKB)
def _(name):
    """Whether our solver for all the folds at once earns its place."""
    X, y = responses(name)
    ours = ChannelCapacity(information.ResponseClassifier(basis="linear", alpha=2))
    theirs = ChannelCapacity(make_pipeline(StandardScaler(), LogisticRegression(C=0.5)))
    return Case(
        lambda: ours.fit(X, y),
        lambda: theirs.fit(X, y),
        "`LogisticRegression` in each fold",
        lambda *models: "{:.3f} and {:.3f} bit".format(*(each.capacity_ for each in models)),
    )


@case("rivals", "temperature scaling", NFKB[1])
def _(name):
    """Whether our Newton method earns its place."""
    X, y = responses(name)
    scores = np.log(ChannelCapacity(method="slemi").fit(X, y).predict_proba(X).T + 1e-4) / 2
    cells, uniform = ScoredCells.weigh(scores, y), np.full(len(scores), 1 / len(scores))
    weights = cells.weights / len(scores)

    def loss(parameters):
        terms = log_softmax(parameters[-1] * scores + parameters[:-1, None], axis=0)
        residuals = np.exp(terms) * weights.sum(axis=0) - weights
        return -np.vdot(weights, terms), np.append(residuals.sum(1), np.vdot(residuals, scores))

    start = np.append(np.log(uniform), 1)
    return Case(
        lambda: calibrate(cells, uniform).value,
        baselines.one_thread(
            lambda: np.log(len(scores)) - minimize(loss, start, jac=True, method="L-BFGS-B").fun
        ),
        "SciPy",
        lambda ours, theirs: f"{ours:.6f} and {theirs:.6f} nat",
    )


def tracks(name):
    """For "2,000 cells x 50 times", or that "in 40 wells": four doses set the height of a pulse."""
    n_cells, n_times, *n_wells = map(int, re.findall(r"\d+", name.replace(",", "")))
    generator, y = np.random.default_rng(0), np.arange(n_cells) % 4
    pulse = np.exp(-(((np.linspace(0, 1, n_times) - 0.4) / 0.15) ** 2))
    levels = generator.normal(0, 0.3, (n_cells, 1))
    X = generator.normal(levels + y[:, None] * pulse / 2, 0.5)
    return {"X": X, "y": y, "groups": np.arange(n_cells) % n_wells[0] if n_wells else None}


@case("rivals", "`capacity_curve`, default", "2,000 cells x 10 times")
def _(name):
    short, long = tracks(name), tracks("2,000 cells x 100 times")
    return Case(
        lambda: information.capacity_curve(ChannelCapacity(), **short),
        lambda: information.capacity_curve(ChannelCapacity(), **long),
        "itself, at 100 times",
        lambda _, curve: f"{curve.series_is_fitted.sum()} of the 100 series fitted",
    )


@case(
    "calls",
    "default capacity fit",
    *("2,000 cells x 50 times", "20,000 cells x 50 times", "2,000 cells x 500 times"),
    *("20,000 cells x 50 times in 40 wells", "20,000 cells x 50 times in 400 wells"),
)
def _(name):
    study = tracks(name)
    return Case(lambda: ChannelCapacity().fit(**study))


@case("cores", "default capacity fit", "300 x 2 x 3", NFKB[1], "1,000,000 x 10 x 10")
def _(name):
    X, y = responses(name)
    return two_cores_against_one(lambda n: ChannelCapacity(n_jobs=n).fit(X, y))


@case("cores", "`confidence_interval`, 100 subsamples", "300 x 2 x 3", NFKB[0])
def _(name):
    (X, y), call = responses(name), information.confidence_interval
    return two_cores_against_one(lambda n: call(ChannelCapacity(), X, y, n_jobs=n))


@case(
    "calls",
    "default capacity fit, score and predict",
    *("1,000 x 10 x 10", "100,000 x 10 x 10", "1,000,000 x 10 x 10"),
)
def _(name):
    (X, y), model = responses(name), ChannelCapacity()
    return Case(lambda: (model.fit(X, y).score(X, y), model.predict(X)))


@case("calls", "`capacity_curve`, published recipe, 100 subsamples, `n_jobs=2`", NFKB[1])
def _(name):
    (X, y), model = responses(name), ChannelCapacity(**SLEMI)
    return Case(lambda: information.capacity_curve(model, X, y, n_resamples=100, n_jobs=2))


@case("calls", "`capacity_curve`, default, `n_jobs=2`", "1,000 x 10 x 10", NFKB[1])
def _(name):
    X, y = responses(name)
    return Case(lambda: information.capacity_curve(ChannelCapacity(), X, y, n_jobs=2))


@case("calls", "`compare_responses`, 100 subsamples, `n_jobs=2`", "300 x 2 x 3", NFKB[0])
def _(name):
    X, y = responses(name)
    columns = [1], np.arange(X.shape[1])
    return Case(lambda: information.compare_responses(ChannelCapacity(), X, y, *columns, n_jobs=2))


@case("calls", "`permutation_test`, 199 shuffles, `n_jobs=2`", "300 x 2 x 3", NFKB[0])
def _(name):
    X, y = responses(name)
    return Case(lambda: information.permutation_test(ChannelCapacity(), X, y, n_jobs=2))
