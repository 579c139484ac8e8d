"""Cases for the two densities on measured tables, and for the tools around them."""

import numpy as np

from benchmarks import baselines
from benchmarks.speed.case import Case, case, composition, two_cores_against_one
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
        lambda *_: f"{model.method_}, power {model.power_:g}",
    )


@case("rivals", "10,000 max-ent draws", "METABRIC")
def _(name):
    model, rng = CompositionalMaxEnt().fit(composition(name)), np.random.default_rng(0)
    shape = 10_000, model.n_features_in_
    return Case(lambda: model.sample(shape[0]), lambda: rng.normal(size=shape), "as many normals")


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
    model = CompositionalMaxEnt(power=1).fit(composition(name))
    return two_cores_against_one(lambda n: model.set_params(n_jobs=n).sample(10_000))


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
