"""Opening saved models, whichever release wrote them.

Format 1, of release 0.1.0, is a plain pickle of that release's private classes. Here they are
read into empty stand-ins, whose values are then rearranged into the present format, which
``storage.py`` describes. Nothing is fitted again.
"""

import pickle
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from os import PathLike
from threading import RLock
from types import ModuleType
from typing import Any, BinaryIO

import joblib
import numpy as np

FORMAT_KEY = "__format__"
KIND_KEY = "__record__"

State = dict[str, Any]

# The modules of 0.1.0 that defined public classes, and the package that exports those classes.
_PUBLIC_CLASSES = {
    "_classifier": ("skcompo", "DensityClassifier"),
    "_simplex.logit_normal": ("skcompo", "LogitNormalCompositional"),
    "_simplex.maxent": ("skcompo", "CompositionalMaxEnt"),
    "information._adjustment": ("skcompo.information", "SideAdjuster"),
    "information._capacity": ("skcompo", "ChannelCapacity"),
    "information._classifier": ("skcompo.information", "ResponseClassifier"),
    "information._results": (
        "skcompo.information",
        "CapacityCurve ConfidenceInterval Estimate PermutationTest ResponseComparison",
    ),
    "network._stability": ("skcompo.network", "Stability"),
    "preprocessing._closure": ("skcompo.preprocessing", "Closure ZeroReplacer"),
    "preprocessing._influence": ("skcompo.preprocessing", "NetworkInfluence"),
    "preprocessing._log_ratios": ("skcompo.preprocessing", "ALR CLR ILR"),
    "preprocessing._prevalence": ("skcompo.preprocessing", "PrevalenceFilter"),
}
# The private classes of 0.1.0 that a file can hold, by module.
_PRIVATE_OBJECTS = {
    "_simplex.chains": "Chains",
    "_simplex.density": "Density _Gaussian",
    "_simplex.exponent": "Exponent",
    "_simplex.propagation": "Peak",
    "_simplex.proposal": "Mixture Sequential",
    "_simplex.scatter": "Scatter",
    "information._adjustment": "Adjustment",
    "information._bound": "Calibration",
    "information._conditioning": "Conditioning",
    "information._decoders": "Decoder",
    "information._features": "Features _Columns",
    "information._logistic": "LogisticFit",
    "information._model": "LogisticModel",
    "information._side": "_Stack",
    "information._table": "Layout",
}
_PRIVATE_TUPLES = {
    "_simplex.kernels": "Moments",
    "_simplex.logit_normal": "_Network",
    "_simplex.partition": "Integral",
    "_simplex.peaks": "Peaks",
    "_simplex.precision": "Precision",
}
# The private objects that are read as records with the same fields, and the kinds of those
# records. The steps in ``_FROM_FORMAT_1`` rearrange those that no longer exist.
_UNCHANGED_RECORDS = {
    "Adjustment": "adjustment",
    "Calibration": "calibration",
    "Conditioning": "conditioning",
    "Decoder": "decoder",
    "Exponent": "exponent",
    "Features": "features",
    "Layout": "layout",
    "LogisticFit": "logistic fit",
    "LogisticModel": "logistic model",
    "_Columns": "feature columns",
    "_Stack": "forest stack",
}

_STAND_IN_LOCK = RLock()


def load(file: str | PathLike[str] | BinaryIO) -> Any:
    """Open a model or a result that any release of skcompo saved with pickle or joblib.

    Opening a pickle can run any code, so **only open files from someone you trust**.

    Parameters
    ----------
    file : path or binary file
        What ``pickle.dump`` or ``joblib.dump`` wrote, compressed or not. The estimators may be
        inside pipelines, searches, lists or any other object.

    Returns
    -------
    saved : object
        What was saved, with the same fitted results and the same predictions.

    Examples
    --------
    >>> import io, pickle
    >>> import skcompo
    >>> model = skcompo.LogitNormalCompositional().fit([[1, 3], [2, 2], [3, 5]])
    >>> skcompo.load(io.BytesIO(pickle.dumps(model))).mean_
    array([0.375, 0.625])
    """
    with _modules_of_format_1():
        try:
            return joblib.load(file)
        # Each of these is how the unpickler may stumble over bytes that are not a whole pickle.
        except (pickle.UnpicklingError, EOFError, IndexError, KeyError, struct.error) as error:
            raise ValueError(
                f"{getattr(file, 'name', file)} could not be read. It must be the whole of a "
                "file that pickle.dump or joblib.dump wrote."
            ) from error


def upgrade(cls: type, state: State, found: int) -> State:
    """The attributes of an instance of ``cls``, brought from format ``found`` to the present one.

    The result is in the stored form, with each record as a dict.
    """
    if found < 2:
        state = {name: _convert_records(value) for name, value in state.items()}
        if "_part_labels" in state:
            state["_column_labels"] = state.pop("_part_labels")
            state["_covariate_columns"] = np.array([], dtype=np.intp)
        elif "_layout" in state:
            state["_column_labels"] = state["_layout"]["names"]
        for base in cls.__mro__:  # A user's subclass has the attributes of its parent.
            if base.__module__.startswith("skcompo") and base.__name__ in _FROM_FORMAT_1:
                _FROM_FORMAT_1[base.__name__](state)
    return state


def _upgrade_capacity(state: State) -> None:
    state["side_estimator"] = None
    if "_decoder" not in state:
        return
    state["held_out_proba_"] = None
    decoders = [state["_decoder"]]
    if (conditioning := state["_conditioning"]) is not None:
        conditioning["side_weight"] = float(conditioning.pop("is_adjusted"))
        decoders.append(conditioning["decoder"])
    for decoder in decoders:
        model, frequencies = decoder["classifier"], decoder["frequencies"]
        if isinstance(model, dict) and model[KIND_KEY] == "forest stack":
            fields = {"first": model["forest"], "regression": _pool(model["model"], frequencies)}
            decoder["classifier"] = {KIND_KEY: "side model", **fields}
        elif isinstance(model, dict):
            decoder["classifier"] = _pool(model, frequencies)


def _upgrade_response_classifier(state: State) -> None:
    state.update(views=None, verbose=0)
    if "_model" not in state:
        return
    model = state.pop("_model")
    state["_pool"] = pool = _pool(model, state.pop("_frequencies"))
    weight, nats = 1.0, np.nan
    if (calibration := model["calibration"]) is not None:
        weight, nats = calibration["temperature"], calibration["value"]
        pool.update(weights=np.array([weight]), intercepts=calibration["intercepts"])
    state["view_weights_"] = {model["basis"]: weight}
    state["view_contributions_"] = {model["basis"]: nats / np.log(2)}


def _pool(model: State, frequencies: Any) -> State:
    """The single logistic model of 0.1.0, as a pool with one member."""

    def expansion(columns: State) -> State:
        scales = {
            KIND_KEY: "standardisation",
            "centre": columns["centre"],
            "scale": columns["scale"],
        }
        same = {name: columns[name] for name in ("knots", "scores", "n_waves", "axes")}
        return {KIND_KEY: "column expansion", "standardisation": scales, **same}

    features, coef = model["features"], model["fit"]["coef"]
    columns, side = features["responses"]["positions"], features["side"]
    feature_map: State = {KIND_KEY: "feature map", "view": expansion(features["responses"])}
    if side is not None:
        n_crossed = max(480 // len(side["positions"]), len(columns))
        feature_map.update(side=expansion(side), n_crossed=n_crossed)
    regression = {
        KIND_KEY: "regression",
        "feature_map": feature_map,
        "mean": features["mean"],
        "slopes": (features["rotation"] @ coef[1:]).T,
        "intercepts": coef[0],
    }
    member = {
        KIND_KEY: "pool member",
        "columns": columns,
        "n_responses": 0 if side is None else int(side["positions"][0]),
        "adjustment": features["adjustment"],
        "regression": regression,
    }
    return {KIND_KEY: "pool", "members": [member], "frequencies": frequencies}


def _upgrade_maxent(state: State) -> None:
    state["power"] = 1.0
    _upgrade_density(state)
    if "_density" not in state:
        return
    # All but the normalising constant among the density's caches are quick to make again.
    density, data = vars(state.pop("_density")), state["_unchecked_data"]
    integral = density.get("integral")
    if integral is not None:
        integral = _record_of_tuple("integral", "log_partition error mean sd", integral)
    record = {
        KIND_KEY: "maxent density",
        "exponent": _convert_records(density["exponent"]),
        "seed": density["seed"],
        "sites": density["_sites"],
        "known_integral": integral,
    }
    membership = np.ones((len(state["mean_"]), 1))
    state["power_"] = 1.0
    state["_powered"] = _record_of_tuple(
        "powered density", "density power membership", (record, 1.0, membership)
    )
    if data is not None:
        data = {KIND_KEY: "scatter", "mean": data.mean, "covariance": data.covariance}
    state["_unchecked_data"] = data


def _upgrade_logit_normal(state: State) -> None:
    """``zero_replacement_`` stays, and the model goes on scoring zeros as it did."""
    del state["zero_replacement"]
    state.update(n_jobs=None, verbose=0)
    if "_gaussian" in state:
        root, whitener, log_volume, *_ = state.pop("_gaussian")
        ((state["couplings_"], _),) = state.pop("_network")
        state["_root"], state["_precision"], n_parts = root, whitener.T @ whitener, len(root)
        state["_log_constant"] = (
            (n_parts - 1) * np.log(2 * np.pi) / 2 + log_volume + np.log(n_parts)
        )
    _upgrade_density(state)


def _upgrade_density(state: State) -> None:
    """A density of 0.1.0 took every row as exact, in one block and without covariates."""
    state.update(counts=False, detection_limit="auto", nan_policy="raise")
    state.update(covariates=None, blocks=None)
    if "couplings_" not in state:
        return
    couplings = state["couplings_"]
    zeros = np.zeros(len(couplings))
    # The diagonal of the precision was not saved. This is exact for a part with a single link.
    roots = np.sqrt(0.5 + np.sqrt(0.25 + np.sum(couplings**2, axis=1)))
    state["partial_correlations_"] = couplings / np.outer(roots, roots)
    state["coef_"], state["_term_means"] = np.empty((0, len(zeros))), np.empty(0)
    state["counts_"], state["covariate_names_"] = False, np.empty(0, dtype=object)
    state["_reader"] = _record_of_tuple(
        "table reader",
        "block_labels block_of_part measurements covariates scores_exactly",
        ([None], zeros.astype(np.intp), [], [], True),
    )


# Each edits in place the state of the public class with this name, whether fitted or not.
_FROM_FORMAT_1: dict[str, Callable[[State], None]] = {
    "ChannelCapacity": _upgrade_capacity,
    "ResponseClassifier": _upgrade_response_classifier,
    "CompositionalMaxEnt": _upgrade_maxent,
    "LogitNormalCompositional": _upgrade_logit_normal,
}


class _OldObject:
    """Stands in for a private class of 0.1.0, and only holds its attributes."""


class _OldTuple(tuple[Any, ...]):
    """Stands in for a private class of 0.1.0 that was pickled as the arguments of a call."""

    def __new__(cls, *items: Any) -> "_OldTuple":
        return super().__new__(cls, items)


def _convert_records(value: Any) -> Any:
    """One of the ``_UNCHANGED_RECORDS`` in its stored form. Anything else is returned as it is."""
    if not isinstance(value, _OldObject) or type(value).__name__ not in _UNCHANGED_RECORDS:
        return value
    fields = {name: _convert_records(field) for name, field in vars(value).items()}
    return {KIND_KEY: _UNCHANGED_RECORDS[type(value).__name__], **fields}


def _record_of_tuple(kind: str, fields: str, values: tuple[Any, ...]) -> State:
    return {KIND_KEY: kind, **dict(zip(fields.split(), values, strict=True))}


@contextmanager
def _modules_of_format_1() -> Iterator[None]:
    """Let the unpickler find the classes of 0.1.0 under their old names, for a while.

    joblib has no public way to redirect a class, so stand-in modules go into ``sys.modules``.
    """
    with _STAND_IN_LOCK:
        classes = _classes_of_format_1()
        real = {name: sys.modules[name] for name in classes if name in sys.modules}
        for name, own in classes.items():
            stand_in = ModuleType(name)
            # Where a module of that name still exists, everything else in it stays within reach.
            vars(stand_in).update(vars(real.get(name, stand_in)) | own)
            sys.modules[name] = stand_in
        try:
            yield
        finally:
            for name in classes:
                del sys.modules[name]
            sys.modules.update(real)


def _classes_of_format_1() -> dict[str, dict[str, type]]:
    """For each module of 0.1.0 that a file can name, the class to use for each name in it."""
    classes: dict[str, dict[str, type]] = {}
    for module, (package, names) in _PUBLIC_CLASSES.items():
        exports = import_module(package)
        classes[f"skcompo.{module}"] = {name: getattr(exports, name) for name in names.split()}
    for base, modules in (_OldObject, _PRIVATE_OBJECTS), (_OldTuple, _PRIVATE_TUPLES):
        for module, names in modules.items():
            stand_ins = {name: type(name, (base,), {}) for name in names.split()}
            classes.setdefault(f"skcompo.{module}", {}).update(stand_ins)
    return classes
