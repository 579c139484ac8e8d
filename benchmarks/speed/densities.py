"""Cases for the two densities and what is built on them."""

import contextlib
import io
import warnings

import numpy as np
from gglasso.solver.single_admm_solver import ADMM_SGL
from sklearn.covariance import graphical_lasso

from benchmarks import baselines
from benchmarks.speed.case import Case, case, composition, shape_of, two_cores_against_one
from skcompo import (
    CompositionalMaxEnt,
    DensityClassifier,
    LogitNormalCompositional,
    datasets,
    network,
    preprocessing,
)

PUBLISHED = {"alpha": 0, "method": "pseudolikelihood", "reference": -1}
FOUR = "METABRIC", "2,000 x 100", "20,000 x 20", "3,000 x 300"


@case("rivals", "published max-ent fit", *FOUR)
def _(name):
    X = composition(name)

    def agreement(model, rival):
        return f"K within {np.abs(model.interactions_ - rival[1]).max() / rival[1].max():.0e}"

    fit = CompositionalMaxEnt(**PUBLISHED).fit
    return Case(lambda: fit(X), lambda: baselines.maxent(X), "SciPy", agreement)


@case("rivals", "default max-ent fit and score", *FOUR)
def _(name):
    X, model = composition(name), CompositionalMaxEnt()
    return Case(
        lambda: model.fit(X).score(X),
        lambda: baselines.maxent(X),
        "SciPy, fit alone",
        lambda *_: model.method_,
    )


@case("rivals", "10,000 max-ent draws", "METABRIC")
def _(name):
    model, rng = CompositionalMaxEnt().fit(composition(name)), np.random.default_rng(0)
    shape = 10_000, model.n_features_in_
    return Case(lambda: model.sample(shape[0]), lambda: rng.normal(size=shape), "as many normals")


@baselines.one_thread
def scikit_learn_lasso(correlation, penalty, tol):
    return graphical_lasso(correlation, penalty, tol=tol, enet_tol=tol, max_iter=500)[1]


@baselines.one_thread
def gglasso(correlation, penalty, tol):
    with contextlib.redirect_stdout(io.StringIO()):
        start = np.eye(len(correlation))
        return ADMM_SGL(correlation, penalty, start, tol=tol * 1e-3, rtol=tol)[0]["Theta"]


def count_edges(matrix):
    return np.count_nonzero(np.triu(matrix, 1))


def sparse_case(model, X, coordinates, solve, rival_name):
    """The rival gets our number of edges, and the loosest tolerance at which it has converged."""
    correlation, wanted = np.corrcoef(coordinates.T), count_edges(model.fit(X).couplings_)
    low, high = model.alpha_ / 2, model.alpha_ * 2
    for _ in range(8):
        penalty = np.sqrt(low * high)
        too_many = count_edges(gglasso(correlation, penalty, 1e-4)) > wanted
        low, high = (penalty, high) if too_many else (low, penalty)
    for tol in 10.0 ** -np.arange(2, 11):
        with warnings.catch_warnings(record=True) as unconverged:
            warnings.simplefilter("always")
            try:
                precision = solve(correlation, penalty, tol)
            except FloatingPointError:
                continue
        misfit = np.linalg.inv(precision) - correlation
        errors = np.abs(misfit - penalty * np.sign(precision)) - penalty * (precision == 0)
        np.fill_diagonal(errors, np.abs(np.diag(misfit)))
        if errors.max() < 1e-4 and not unconverged:
            break
    return Case(
        lambda: model.fit(X).couplings_,
        lambda: solve(np.corrcoef(coordinates.T), penalty, tol),
        rival_name,
        lambda _, theirs: f"{wanted} and {count_edges(theirs)} edges",
    )


for solver, label in (scikit_learn_lasso, "graphical_lasso"), (gglasso, "GGLasso"):

    @case("rivals", f"sparse max-ent fit ({label})", "amgut")
    def _(name, solver=solver, label=label):
        X = composition(name)
        return sparse_case(CompositionalMaxEnt(l1_ratio=1), X, X, solver, label)

    @case("rivals", f"sparse logit-normal fit ({label})", "amgut")
    def _(name, solver=solver, label=label):
        X = preprocessing.ZeroReplacer().fit_transform(composition(name))
        model = LogitNormalCompositional(0.15, l1_ratio=1)
        return sparse_case(model, X, preprocessing.CLR().fit_transform(X), solver, label)


@case("cores", "published max-ent fit", "METABRIC", "2,000 x 100", "3,000 x 300", "20,000 x 200")
def _(name):
    X = composition(name)
    return two_cores_against_one(lambda n: CompositionalMaxEnt(**PUBLISHED, n_jobs=n).fit(X))


@case("cores", "default max-ent fit", "100,000 x 200", "1,000,000 x 20")
def _(name):
    X = composition(name)
    return two_cores_against_one(lambda n: CompositionalMaxEnt(n_jobs=n).fit(X))


@case("cores", "10,000 max-ent draws", "amgut")
def _(name):
    model = CompositionalMaxEnt().fit(composition(name))
    return two_cores_against_one(lambda n: model.set_params(n_jobs=n).sample(10_000))


@case("cores", "`stability`, 100 resamples", "METABRIC", "amgut")
def _(name):
    X, model = composition(name), LogitNormalCompositional(0.15, l1_ratio=1)
    return two_cores_against_one(lambda n: network.stability(model, X, n_jobs=n))


@case("cores", "`compare`, 199 permutations", "METABRIC", "amgut")
def _(name):
    X, model = composition(name), LogitNormalCompositional()
    return two_cores_against_one(
        lambda n: network.compare(model, X, np.arange(len(X)) % 2, n_jobs=n)
    )


@case("calls", "default max-ent fit", "glass", "gemas", "amgut", "500 x 1,000", "5,000 x 1,000")
def _(name):
    X = composition(name)
    return Case(lambda: CompositionalMaxEnt().fit(X))


@case("calls", "default max-ent fit and score", "100,000 x 20", "1,000,000 x 20")
def _(name):
    X = composition(name)
    return Case(lambda: CompositionalMaxEnt().fit(X).score(X))


@case("calls", "max-ent fit and its first 1,000 draws", "gemas", "amgut")
def _(name):
    X = composition(name)
    return Case(lambda: CompositionalMaxEnt().fit(X).sample(1000))


@case("calls", "`from_parameters` and 1,000 draws, a peak at each corner", "3 parts", "20 parts")
def _(name):
    n_parts = int(name.split()[0])
    parameters = np.zeros(n_parts), -300 * (1 - np.eye(n_parts))
    return Case(lambda: CompositionalMaxEnt.from_parameters(*parameters).sample(1000))


@case("calls", "default max-ent fit, long-tailed counts", "5,000 x 1,000")
def _(name):
    rng, shape = np.random.default_rng(0), shape_of(name)
    X = rng.poisson(rng.lognormal(0, 1.5, shape[1]) * rng.lognormal(0, 1, shape))
    return Case(lambda: CompositionalMaxEnt().fit(X))


@case(
    "calls",
    "logit-normal fit, score and 1,000 draws",
    *("METABRIC", "amgut", "5,000 x 1,000", "100,000 x 20", "1,000,000 x 20"),
)
def _(name):
    X, model = composition(name), LogitNormalCompositional()
    return Case(lambda: (model.fit(X).score(X), model.sample(1000)))


@case("calls", "`DensityClassifier` fit and predict", "METABRIC", "100,000 x 20")
def _(name):
    X, model = composition(name), DensityClassifier(CompositionalMaxEnt())
    return Case(lambda: model.fit(X, np.arange(len(X)) % 2).predict_proba(X))


for function in network.edges, network.to_networkx:

    @case("calls", f"`{function.__name__}`", "METABRIC", "3,000 x 300")
    def _(name, function=function):
        model = LogitNormalCompositional().fit(composition(name))
        return Case(lambda: function(model))


for kind in "Closure", "ZeroReplacer", "PrevalenceFilter", "CLR", "ALR", "ILR", "NetworkInfluence":

    @case("calls", f"`{kind}` fit and transform", "METABRIC", "1,000,000 x 20")
    def _(name, kind=kind):
        X = composition(name)
        arguments = [1 - np.eye(X.shape[1])] if kind == "NetworkInfluence" else []
        return Case(lambda: getattr(preprocessing, kind)(*arguments).fit_transform(X))


for function in (getattr(datasets, name) for name in datasets.__all__ if name.startswith("make")):

    @case("calls", f"`{function.__name__}`", "defaults")
    def _(name, function=function):
        return Case(function)
