"""The parameters of a ChannelCapacity, checked and ready for either method."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import check_scalar

from skcompo._utils.fitting import make_generator
from skcompo._utils.labels import read_label_weights
from skcompo._utils.typing import Floats
from skcompo.information._bound import BITS_PER_NAT
from skcompo.information._cells import Cells
from skcompo.information._decoder.classifier import ResponseClassifier
from skcompo.information._folds import Folds, check_cv
from skcompo.information._gaps import NAN_POLICIES
from skcompo.information._scoring import Decoder, TrainingData, held_out_scores, offers_folds
from skcompo.information._user_classifier import prepare_classifier

# Sizes for ``run_tasks``, in operations of about a nanosecond. They must not be too high, or a job
# of two seconds would wait for worker processes that take as long to start.
# An estimate from few cells, and what each cell, input and column adds to it.
_LEAST_SIZE = {"slemi": 2.5e6, "heldout": 1e7}
_OPERATIONS_PER_ENTRY = {"slemi": 7.0, "heldout": 100.0}
# A classifier that is fitted anew in every fold may be slow however few the cells are.
_LEAST_SIZE_OF_REFITS = 2e7
# The softmax of a cell costs about as much as this many columns.
_COLUMNS_PER_SOFTMAX = 10


@dataclass(frozen=True)
class CapacityParams:
    """As in ``ChannelCapacity``, but with every random choice reduced to a seed.

    ``tol`` is in nats. ``is_resample`` says that the cells are a subsample or a shuffle.
    """

    method: str
    classifier: Any
    side_classifier: Any
    cv: Any
    distribution: Floats
    nan_policy: str
    tol: float
    max_iter: int
    seed: int
    n_jobs: int | None = 1
    verbose: int = 0
    is_resample: bool = False

    def work(self, n_cells: int, n_columns: int) -> float:
        """About how many arithmetic operations one estimate takes, for ``run_tasks``."""
        entries = n_cells * len(self.distribution) * (n_columns + _COLUMNS_PER_SOFTMAX)
        least = _LEAST_SIZE[self.method] if offers_folds(self.classifier) else _LEAST_SIZE_OF_REFITS
        return least + entries * _OPERATIONS_PER_ENTRY[self.method]

    def workers(self, n_tasks: int, task_size: float) -> dict[str, Any]:
        """The options of ``run_tasks`` for so many fits."""
        sizes = {"task_size": task_size, "job_size": task_size * n_tasks}
        return {**sizes, "n_jobs": self.n_jobs, "verbose": self.verbose}

    def score_folds(
        self, classifier: Any, cells: Cells, folds: Folds, refit: bool
    ) -> tuple[Floats, Decoder | None]:
        """Run ``held_out_scores`` with our workers and progress bar."""
        if offers_folds(classifier):  # It is fitted only once, so it must share out the work.
            own = classifier.get_params(deep=False)
            wanted = {"n_jobs": self.n_jobs, "verbose": self.verbose}
            unset = {
                name: value for name, value in wanted.items() if value and not own.get(name, 1)
            }
            classifier = clone(classifier).set_params(**unset) if unset else classifier
        data = TrainingData(cells.table_of, cells.codes, cells.groups)
        workers = self.workers(len(folds.tests), self.work(*cells.X.shape))
        return held_out_scores(classifier, data, folds, refit=refit, **workers)


def check_params(estimator: Any) -> None:
    """Check those parameters of a ChannelCapacity that do not depend on the data."""
    for name, options in [("method", ("heldout", "slemi")), ("nan_policy", NAN_POLICIES)]:
        if getattr(estimator, name) not in options:
            raise ValueError(f"{name} must be one of {options}, not {getattr(estimator, name)!r}.")
    if not check_scalar(estimator.tol, "tol", Real) >= 0:
        raise ValueError(f"tol must be 0 or more, not {estimator.tol}.")
    check_scalar(estimator.max_iter, "max_iter", Integral, min_val=1)


def read_params(estimator: Any, cells: Cells) -> CapacityParams:
    """The parameters of a ChannelCapacity, for all the rows of the user's table."""
    seed = int(make_generator(estimator.random_state).integers(2**31))
    is_published = estimator.method == "slemi"
    if estimator.estimator is not None:
        classifier = prepare_classifier(estimator.estimator, cells.classes, seed)
    else:
        classifier = _plain_regression() if is_published else ResponseClassifier()
    if estimator.side_estimator is not None:
        side_classifier = prepare_classifier(estimator.side_estimator, cells.classes, seed)
    else:
        side_classifier = _plain_regression() if is_published else None
    return CapacityParams(
        method=estimator.method,
        classifier=classifier,
        side_classifier=side_classifier,
        cv=check_cv(estimator.cv, len(cells.codes), seed),
        distribution=_distribution(estimator.input_distribution, cells.classes),
        nan_policy=estimator.nan_policy,
        tol=float(estimator.tol) / BITS_PER_NAT,
        max_iter=int(estimator.max_iter),
        seed=seed,
        n_jobs=estimator.n_jobs,
        verbose=estimator.verbose,
    )


def _plain_regression() -> ResponseClassifier:
    return ResponseClassifier(basis="linear", alpha=0)


def _distribution(given: Any, classes: NDArray[Any]) -> Floats:
    if given is None:
        return np.full(len(classes), 1 / len(classes))
    weights = read_label_weights(given, classes, "input_distribution")
    return weights / weights.sum()
