"""Finding the density, and its parts' names, inside pipelines and searches."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skcompo._composition import part_names


def split_steps(model: Any) -> tuple[list[Any], Any]:
    """The transformers and the final estimator of a model. A fitted search means its winner."""
    if hasattr(model, "best_estimator_"):
        return split_steps(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return [], model
    transformers, final = split_steps(model.steps[-1][1])
    return _flatten(model.steps[:-1]) + transformers, final


def fitted_density(model: Any) -> tuple[Any, NDArray[np.object_]]:
    """The fitted density of a bare model, pipeline or search, and the labels of its parts."""
    transformers, density = split_steps(model)
    check_is_fitted(density)
    if not hasattr(density, "couplings_"):
        raise TypeError(
            f"{type(density).__name__} has no network. Pass a fitted CompositionalMaxEnt or "
            "LogitNormalCompositional, bare or at the end of a Pipeline."
        )
    return density, names_after(transformers, density)


def names_after(transformers: list[Any], density: Any) -> NDArray[np.object_]:
    """The labels of a fitted density's parts, even if the transformers passed it a bare array."""
    names = None
    if getattr(density, "_part_labels", None) is None:
        for transformer in transformers:
            if not hasattr(transformer, "get_feature_names_out"):
                names = None
            elif hasattr(transformer, "feature_names_in_"):
                names = transformer.get_feature_names_out()
            else:
                names = transformer.get_feature_names_out(names)
    return part_names(density) if names is None else np.asarray(names, dtype=object)


def _flatten(steps: list[tuple[str, Any]]) -> list[Any]:
    transformers = []
    for _, step in steps:
        if isinstance(step, Pipeline):
            transformers += _flatten(step.steps)
        elif step is not None and not isinstance(step, str):  # Not "passthrough".
            transformers.append(step)
    return transformers
