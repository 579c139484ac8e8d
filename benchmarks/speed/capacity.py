"""Cases for channel capacity."""

import numpy as np

from benchmarks import baselines
from benchmarks.speed.case import Case, case, responses, two_cores_against_one
from skcompo import ChannelCapacity, information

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


@case("cores", "default capacity fit", "300 x 2 x 3", NFKB[1], "100,000 x 10 x 10")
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
