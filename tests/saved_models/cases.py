"""Small fitted models of every kind, and what a user can read from each.

Run with release 0.1.0 on the path, this script wrote the files in ``format_1/``:

    PYTHONPATH=a/checkout/of/0.1.0 python tests/saved_models/cases.py

Those files stand for what users have saved, so never write them again with a later release.
"""

import dataclasses
import json
import pickle
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skcompo
from skcompo import (
    ChannelCapacity,
    CompositionalMaxEnt,
    DensityClassifier,
    LogitNormalCompositional,
    information,
    network,
    preprocessing,
)
from skcompo.information import ResponseClassifier

FOLDER = Path(__file__).parent / "format_1"

# NumPy promises that the stream of a RandomState will never change.
rng = np.random.RandomState(0)
PARTS = list("abcde")
EXACT = pd.DataFrame(rng.dirichlet([9, 7, 8, 6, 10], 150), columns=PARTS)
COUNTS = pd.DataFrame(rng.poisson(rng.lognormal([3, 2, 1, 0, 0], 0.8, (80, 5))), columns=PARTS)
NUMBERED = COUNTS.set_axis([50, 40, 30, 20, 10], axis=1)
SOILS = np.array(["sand", "clay"])[np.arange(80) % 2]

CODES = np.repeat(np.arange(3), 60)
DOSES = np.array(["2ng", "10ng", "100ng"])[CODES]
CELLS = pd.DataFrame(rng.normal(size=(180, 2)) + np.c_[CODES, 0 * CODES], columns=["early", "late"])
WELLS = np.arange(180) // 10
KINDS = np.array(["small", "large"])[rng.randint(2, size=180)]
WITH_KIND = CELLS.assign(early=CELLS.early + (KINDS == "large"), kind=KINDS)
PLATES = np.array(["p", "q", "r"])[(WELLS + (WELLS % 6 == 0)) % 3]
WITH_PLATE = CELLS.assign(
    early=CELLS.early + 4 * (PLATES == "q") - 3 * (PLATES == "r"), plate=PLATES
)
# The doses were run in turn, again and again, which only a forest can follow.
TURNS = np.arange(180) % 60 // 10 * 30 + CODES * 10 + np.arange(180) % 10
WITH_CLOCK = CELLS.assign(clock=TURNS + 0.5)
WITH_DATE = CELLS.assign(day=pd.to_datetime(rng.randint(3, size=180), unit="D"))


class Case(NamedTuple):
    """``rows`` are what the model is asked to predict. ``needs`` has objects in the file."""

    make: Any
    rows: Any = None
    needs: tuple[str, ...] = ()


def fitted(model, X, y=None, needs=(), **options):
    return Case(lambda: model.fit(X, y, **options), X[:: len(X) // 6], needs)


def used(case):
    """The same model once it has scored and sampled, which fills its caches."""

    def make():
        model = pickle.loads(pickle.dumps(case.make()))
        model.score_samples(case.rows)
        model.sample(3, random_state=0)
        return model

    return case._replace(make=make)


def given(fields, interactions):
    rows = EXACT.to_numpy()[:6, : len(fields)]
    return Case(lambda: CompositionalMaxEnt.from_parameters(fields, interactions), rows)


def result(function, *arguments, **options):
    return Case(lambda: function(LINEAR, CELLS, DOSES, *arguments, **options))


def replacing(setting):
    """Only release 0.1.0 has this parameter."""
    has_it = "zero_replacement" in LogitNormalCompositional().get_params()
    return LogitNormalCompositional(**{"zero_replacement": setting} if has_it else {})


LINEAR = ChannelCapacity(ResponseClassifier(basis="linear"))
SKLEARN = ("scikit-learn",)
DENSITIES = {
    "maxent-auto-exact": fitted(CompositionalMaxEnt(), EXACT),
    "maxent-auto-counts": fitted(CompositionalMaxEnt(), COUNTS),
    "maxent-pseudolikelihood": fitted(CompositionalMaxEnt(method="pseudolikelihood"), EXACT),
    "maxent-likelihood": fitted(CompositionalMaxEnt(method="likelihood"), EXACT.to_numpy()),
    "maxent-lasso-counts": fitted(CompositionalMaxEnt(l1_ratio=1, reference="20"), NUMBERED),
    "maxent-one-peak": given([1, 0, 2, 0], 20 * (1 - np.eye(4))),
    "maxent-three-peaks": given([1, 0, 0], -12 * (1 - np.eye(3))),
    "logit-normal-exact": fitted(LogitNormalCompositional(), EXACT),
    "logit-normal-zeros": fitted(LogitNormalCompositional(l1_ratio=1), COUNTS),
    "logit-normal-per-part": fitted(replacing("per_part"), COUNTS),
    "logit-normal-given-share": fitted(replacing(0.004), NUMBERED),
}
CASES = {
    **DENSITIES,
    **{f"{name}-used": used(case) for name, case in DENSITIES.items() if "maxent" in name},
    "maxent-pseudolikelihood-counts-used": used(
        fitted(CompositionalMaxEnt(method="pseudolikelihood"), COUNTS)
    ),
    "maxent-unfitted": Case(lambda: CompositionalMaxEnt(0.1, l1_ratio=1)),
    "logit-normal-unfitted": Case(lambda: replacing("per_part")),
    "classifier-maxent": fitted(DensityClassifier(CompositionalMaxEnt()), COUNTS, SOILS),
    "classifier-logit-normal": fitted(
        DensityClassifier(LogitNormalCompositional(), priors=[0.3, 0.7]), COUNTS, SOILS
    ),
    "classifier-pipeline": fitted(
        DensityClassifier(make_pipeline(preprocessing.ZeroReplacer(), LogitNormalCompositional())),
        COUNTS,
        SOILS,
        SKLEARN,
    ),
    "closure": fitted(preprocessing.Closure(100).set_output(transform="pandas"), NUMBERED),
    "zero-replacer": fitted(preprocessing.ZeroReplacer({"e": 0.002}), COUNTS),
    "prevalence-filter": fitted(preprocessing.PrevalenceFilter(0.8, pool=True), COUNTS),
    "clr": fitted(preprocessing.CLR(), EXACT),
    "alr": fitted(preprocessing.ALR("b"), EXACT),
    "ilr": fitted(preprocessing.ILR(), EXACT),
    "ilr-basis": fitted(preprocessing.ILR([[1, -1, -1], [0, 1, -1]]), EXACT[["a", "b", "c"]]),
    "network-influence": fitted(preprocessing.NetworkInfluence(1 - np.eye(5)), EXACT),
    "pipeline": fitted(
        make_pipeline(preprocessing.PrevalenceFilter(0.7), CompositionalMaxEnt()),
        COUNTS,
        needs=SKLEARN,
    ),
    "search": fitted(
        GridSearchCV(
            make_pipeline(preprocessing.ZeroReplacer(), CompositionalMaxEnt()),
            {"compositionalmaxent": [CompositionalMaxEnt(), LogitNormalCompositional()]},
            cv=2,
        ),
        COUNTS,
        needs=SKLEARN,
    ),
    "capacity": fitted(ChannelCapacity(), CELLS, DOSES),
    **{
        f"capacity-{basis}": fitted(ChannelCapacity(ResponseClassifier(basis=basis)), CELLS, CODES)
        for basis in ("linear", "spline", "quadratic")
    },
    "capacity-slemi": fitted(
        ChannelCapacity(method="slemi", input_distribution=[1, 2, 3]), CELLS.to_numpy(), DOSES
    ),
    "capacity-slemi-side": fitted(
        ChannelCapacity(method="slemi", side_variables="kind"), WITH_KIND, DOSES
    ),
    "capacity-groups": fitted(ChannelCapacity(), CELLS, DOSES, groups=WELLS),
    "capacity-side": fitted(ChannelCapacity(side_variables="kind"), WITH_KIND, DOSES),
    "capacity-side-dates": fitted(ChannelCapacity(side_variables="day"), WITH_DATE, DOSES),
    "capacity-side-forest": fitted(
        ChannelCapacity(side_variables="clock"), WITH_CLOCK, DOSES, SKLEARN
    ),
    "capacity-side-adjusted": fitted(
        ChannelCapacity(side_variables="plate"), WITH_PLATE, DOSES, groups=WELLS
    ),
    "capacity-own": fitted(ChannelCapacity(LogisticRegression()), CELLS, DOSES, SKLEARN),
    "capacity-own-adjusted": fitted(
        ChannelCapacity(LogisticRegression(), side_variables="plate"),
        WITH_PLATE,
        DOSES,
        SKLEARN,
        groups=WELLS,
    ),
    "capacity-of-densities": fitted(
        ChannelCapacity(DensityClassifier(LogitNormalCompositional())), np.exp(CELLS), DOSES
    ),
    "response-classifier": fitted(ResponseClassifier(side_variables="kind"), WITH_KIND, DOSES),
    "response-classifier-fixed": fitted(ResponseClassifier(basis="spline", alpha=1), CELLS, DOSES),
    "stability": Case(
        lambda: network.stability(LogitNormalCompositional(), EXACT, n_resamples=4),
        needs=("pandas",),
    ),
    "curve": result(information.capacity_curve),
    "interval": result(information.confidence_interval, n_resamples=3),
    "comparison": result(information.compare_responses, "early", "late", n_resamples=3),
    "permutation-test": result(information.permutation_test, n_permutations=3),
}


def every_view():
    """A classifier for each view, fitted to tracks with a gap. Release 0.1.0 had no views."""
    tracks = np.random.RandomState(1).lognormal(0.4 * CODES[:, None, None], 1, (180, 10, 2))
    tracks[0, 3] = np.nan
    return [
        ChannelCapacity(ResponseClassifier([view]), nan_policy="interpolate").fit(tracks, DOSES)
        for view in information.default_views()
        if "screened" not in view[0]
    ]


def adjusted_densities():
    """Models of counts with a gap, covariates and blocks. Release 0.1.0 had none of these."""
    table = COUNTS.astype(float).assign(soil=SOILS, depth=np.linspace(0, 1, 80))
    table.iloc[0, 1] = np.nan
    settings = {"covariates": ["soil", "depth"], "blocks": list("xxxyy"), "nan_policy": "missing"}
    densities = CompositionalMaxEnt(**settings), LogitNormalCompositional(**settings)
    return [skcompo.DensityImputer(density).fit(table) for density in densities]


METHODS = ("score_samples", "predict_proba", "predict", "transform")
# Each is written in another of the ways that pickle and joblib offer.
WRITERS = {
    "maxent-three-peaks-used": lambda model, file: pickle.dump(model, file, protocol=0),
    "logit-normal-zeros": lambda model, file: pickle.dump(model, file, protocol=5),
    "capacity": joblib.dump,
    "search": lambda model, file: joblib.dump(model, file, compress=3),
    "capacity-side-forest": lambda model, file: joblib.dump(model, file, compress=("xz", 9)),
}


def observe(model, rows):
    """Every fitted attribute and prediction that is made of numbers or text, as plain lists."""
    if dataclasses.is_dataclass(model):
        return _plain(model)
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", skcompo.exceptions.PoorFitWarning)
        seen = {name: getattr(model, name, None) for name in names if name != "refit_time_"}
        if rows is not None:
            seen |= {name: getattr(model, name)(rows) for name in METHODS if hasattr(model, name)}
    return {name: plain for name, value in seen.items() if (plain := _plain(value)) is not None}


def _plain(value):
    if dataclasses.is_dataclass(value):
        return {name: _plain(field) for name, field in vars(value).items()}
    if isinstance(value, pd.DataFrame):
        return {str(name): column.tolist() for name, column in value.items()}
    if sparse.issparse(value):
        return value.toarray().tolist()
    is_plain = isinstance(value, np.ndarray | np.generic | str | int | float)
    return np.asarray(value).tolist() if is_plain else None


def write():
    assert not hasattr(skcompo, "load"), "Only release 0.1.0 writes format 1."
    warnings.simplefilter("ignore", UserWarning)
    FOLDER.mkdir(exist_ok=True)
    expected = {"versions": {name: version(name) for name in ("scikit-learn", "pandas")}}
    for name, case in CASES.items():
        model = case.make()
        with (FOLDER / f"{name}.pkl").open("wb") as file:
            WRITERS.get(name, pickle.dump)(model, file)
        expected[name] = observe(model, case.rows)
    lines = (f"{json.dumps(name)}: {json.dumps(seen)}" for name, seen in expected.items())
    (FOLDER / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write()
