"""Preparing and fitting a classifier, which may come from any library."""

import re
from typing import Any

from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from skcompo._utils.labels import find_label
from skcompo._utils.pipelines import nested_objects
from skcompo._utils.typing import Integers, Table

# These libraries refuse a table if a column's label holds one of these characters.
_FUSSY_LIBRARIES = {"xgboost", "lightgbm"}
_REFUSED_CHARACTERS = re.compile(r'[\[\]<{}":,]')


def prepare_classifier(classifier: Any, classes: NDArray[Any], seed: int) -> Any:
    """A clone that gives the same result each time, and expects codes in place of ``classes``."""
    classifier = clone(classifier)
    for each in nested_objects(classifier):
        if isinstance(each, FrozenEstimator):
            _refuse_frozen_classifier(each.estimator)
        elif hasattr(each, "get_params") and not isinstance(each, type):
            each.set_params(**_changed_parameters(each.get_params(deep=False), classes, seed))
        elif hasattr(each, "get_n_splits") and getattr(each, "random_state", 0) is None:
            each.random_state = seed
    return classifier


def takes_labels(classifier: Any, labels: list[Any] | None) -> bool:
    """Whether to hand the classifier a frame with these column labels, rather than an array.

    A pipeline always gets the frame, since its steps may choose columns by label.
    """
    if not any(_REFUSED_CHARACTERS.search(str(label)) for label in labels or []):
        return True
    inside = list(nested_objects(classifier))
    libraries = {cls.__module__.partition(".")[0] for each in inside for cls in type(each).__mro__}
    return not libraries & _FUSSY_LIBRARIES or any(isinstance(each, Pipeline) for each in inside)


def fit_clone(
    classifier: Any, table: Table, codes: Integers, groups: Integers | None, **options: Any
) -> Any:
    """Fit a clone. One that asks for groups, to tune itself on whole wells, is given them."""
    if groups is not None:
        with config_context(enable_metadata_routing=True):
            # A Pipeline passes groups on to a step such as RFECV, but does not say that it will.
            if any(map(_takes_groups, nested_objects(classifier))):
                return clone(classifier).fit(table, codes, groups=groups, **options)
    return clone(classifier).fit(table, codes, **options)


def _takes_groups(estimator: Any) -> bool:
    if not hasattr(estimator, "fit") or isinstance(estimator, type | FrozenEstimator):
        return False
    try:
        return bool(get_routing_for_object(estimator).consumes("fit", ["groups"]))
    except NotImplementedError:  # How AdaBoost says that it routes nothing.
        return False


def _refuse_frozen_classifier(frozen: Any) -> None:
    if hasattr(frozen, "__sklearn_tags__") and is_classifier(frozen):
        raise ValueError(
            f"estimator holds a FrozenEstimator of {type(frozen).__name__}. It cannot be refitted "
            "in each fold, so it would be scored on cells that it has seen. Pass the classifier "
            "itself. Only transformers may be frozen."
        )


def _changed_parameters(
    parameters: dict[str, Any], classes: NDArray[Any], seed: int
) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if parameters.get("random_state", 0) is None:
        changes["random_state"] = seed
    if "decision_function_shape" in parameters:  # A score for each input, not for each pair.
        changes["decision_function_shape"] = "ovr"
    if isinstance(weights := parameters.get("class_weight"), dict):
        by_code = {find_label(label, classes): weight for label, weight in weights.items()}
        if None not in by_code:
            changes["class_weight"] = by_code
    return changes
