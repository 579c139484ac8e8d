"""What the two density estimators share: input, the network, scoring and sampling."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from skcompo._density.family.linalg import invert_positive
from skcompo._density.family.structured import StructuredMatrix
from skcompo._density.fitting.gaussian import Network, has_couplings
from skcompo._density.fitting.model import AmountModel, SolverOptions
from skcompo._density.fitting.penalty import fit_penalised
from skcompo._density.network_problem import NetworkProblem
from skcompo._density.observation.blocks import close_blocks, without_levels
from skcompo._density.observation.entries import COUNT, EXACT, MISSING, ObservedTable
from skcompo._density.observation.evidence import Inference, infer
from skcompo._density.observation.posterior import Prior, inverse_box_cox
from skcompo._density.reading import (
    UserTable,
    count_draws,
    learn_reader,
    read_depths,
    read_new_covariates,
    read_table,
)
from skcompo._density.uncertainty.effects import log_fold_changes
from skcompo._utils.amounts import close_rows
from skcompo._utils.blas import one_blas_thread
from skcompo._utils.fitting import all_or_nothing, make_generator
from skcompo._utils.labels import as_objects
from skcompo._utils.storage import Stored
from skcompo._utils.typing import Floats, Seed, Table


class CompositionalDensity(Stored, DensityMixin, BaseEstimator, ABC):
    """A density on the simplex, with a penalised network of the amounts behind the shares."""

    alpha: float | str
    l1_ratio: float
    counts: bool | str
    detection_limit: Any
    nan_policy: str
    covariates: Any
    blocks: Any
    tol: float
    max_iter: int
    n_jobs: int | None
    verbose: int

    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the density to a table of amounts.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)
            Raw counts, or measurements in any unit, and any ``covariates``.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts. The weights are not rescaled: their sum is the
            sample size that ``alpha="auto"`` sees.

        Returns
        -------
        self
        """
        _refuse_metadata_as_target(y)
        with all_or_nothing(self), one_blas_thread():
            table, observed = self._read_training_table(X, sample_weight)
            model = self._fit_amounts(observed)
            self._store_network(model.network)
            self._store_effects(model)
            self.mean_, self.n_iter_ = _mean_shares(model), model.n_iter
            if not (self._fit_density(table, model) and model.converged):
                warnings.warn(
                    f"{type(self).__name__} did not converge in max_iter={self.max_iter} "
                    "iterations. Raise max_iter, or regularise more with a larger alpha.",
                    ConvergenceWarning,
                    stacklevel=2,
                )
        return self

    def score_samples(self, X: Table) -> Floats:
        """The log of the density, averaged over the compositions that each row allows, in nats.

        For an exact row that is its log density, against Lebesgue measure on the first N - 1
        parts as in ``scipy.stats.dirichlet``. For counts it is their log probability, plus a term
        that depends on their total alone. So scores of the same rows can be compared between any
        two models. Beyond 300 parts, pass the rows in the same batches for that. To find outliers
        use :meth:`mahalanobis`: a density is highest where shares are small, typical or not.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
        """
        with one_blas_thread():
            return self._score_rows(self._read_new_table(X)[1])

    def score(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean of :meth:`score_samples`, in nats a row. Higher is better.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        score : float
        """
        _refuse_metadata_as_target(y)
        with one_blas_thread():
            observed = self._read_new_table(X, sample_weight)[1]
            return float(observed.row_weights @ self._score_rows(observed))

    def mahalanobis(self, X: Table) -> Floats:
        """The squared Mahalanobis distance of each row from the model's centre.

        Rows far above the rest are outliers, such as samples with a slip of unit. Exact rows that
        follow the model have about a chi-squared distribution, with ``n_parts - 1`` degrees of
        freedom. Counts, zeros and gaps enter at their expected values, which lowers the distance.
        At high powers a share near 0 is ordinary, so the logit-normal is the sharper screen.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)

        Returns
        -------
        distances : ndarray of shape (n_samples,)
        """
        with one_blas_thread():
            observed = self._read_new_table(X)[1]
            prior, (mean, covariance) = self._prior(), self._deviation_moments()
            rows, effects = _uncertain_rows(observed), self._effects(observed.terms)
            logs = np.log(np.maximum(observed.entries.values, 1e-300)) - effects
            logs -= self._typical_logs()
            if len(rows):
                logs[rows] = inverse_box_cox(
                    self._infer(observed.take(rows)).deviations, prior.power
                )
            membership, weights = prior.membership, prior.level_weights
            x = without_levels(_closed_deviations(logs, prior) - mean, weights, membership)
            # Any variance of the levels makes the matrix invertible, and closed rows do not see it.
            covariance = StructuredMatrix.of(covariance).projected(membership, weights).to_dense()
            covariance += np.diag(covariance).mean() * membership @ membership.T
            return np.vecdot(x @ invert_positive(covariance)[0], x)

    def sample(
        self,
        n_samples: int = 1,
        random_state: Seed = None,
        *,
        depth: ArrayLike | None = None,
        covariates: Table = None,
    ) -> NDArray[Any]:
        """Draw independent compositions, or counts, from the density.

        Parameters
        ----------
        n_samples : int, default=1
            If left at 1, it is the number of rows of ``depth`` or ``covariates``.
        random_state : int, Generator or RandomState, optional
            Without it, every call draws afresh.
        depth : int or array-like of shape (n_samples,) or (n_samples, n_blocks), optional
            Draw counts with this total in each row, and in each block of it. A DataFrame's
            columns are the blocks' labels. An array's are in the order of their first parts.
        covariates : table of shape (n_samples, n_covariates) or (1, n_covariates), optional
            The covariates of each draw. A DataFrame may have other columns too, so X itself will
            do. By default each term is at its mean in the training table.

        Returns
        -------
        draws : ndarray of shape (n_samples, n_parts)
            Shares that sum to 1 within each block, or counts if ``depth`` is given.
        """
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        membership, rng = self._reader.membership, make_generator(random_state)
        if covariates is not None and not self._reader.covariates:
            raise ValueError("This model was fitted without covariates, so sample takes none.")
        terms = (
            None if covariates is None else read_new_covariates(self._reader.covariates, covariates)
        )
        depths = None if depth is None else read_depths(depth, self._reader.block_labels)
        n_samples = count_draws(int(n_samples), depth=depths, covariates=terms)
        with one_blas_thread():
            shares = self._sample(n_samples, rng)
            if terms is not None or membership.shape[1] > 1:
                shares *= 1 if terms is None else softmax(self._effects(terms), axis=1)
                shares = close_blocks(shares, membership)
        if depths is None:
            return shares
        counts = np.empty(shares.shape, dtype=np.int64)
        for parts, totals in zip(membership.T > 0, depths.T, strict=True):
            counts[:, parts] = rng.multinomial(totals, close_rows(shares[:, parts]))
        return counts

    def network_problem(self, X: Table) -> NetworkProblem:
        """Read a table as ``fit`` did, so that the network can be fitted again to any of its rows.

        This is all that :mod:`skcompo.network` and :func:`~skcompo.covariate_effects` need of a
        density. There is no need to call it yourself.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)

        Returns
        -------
        problem : object
            The table's entries, with the fitted power and the estimator's penalty.
        """
        check_is_fitted(self)
        table = self._observe_for_fit(read_table(self, X, reset=False))
        options = SolverOptions(self.tol, self.max_iter, self.n_jobs)
        return NetworkProblem(
            table, self._fitted_power(), self._given_alpha(table), self.l1_ratio, options
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.nan_policy == "missing"
        return tags

    def _check_parameters(self) -> None:
        if not (is_auto(self.alpha) or (isinstance(self.alpha, Real) and 0 <= self.alpha < np.inf)):
            raise ValueError(f"alpha must be 'auto' or a finite number >= 0, not {self.alpha!r}.")
        if not (isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1):
            raise ValueError(f"l1_ratio must be a number from 0 to 1, not {self.l1_ratio!r}.")
        if not (is_auto(self.counts) or isinstance(self.counts, bool | np.bool_)):
            raise ValueError(f"counts must be 'auto', True or False, not {self.counts!r}.")
        if not (isinstance(self.nan_policy, str) and self.nan_policy in ("raise", "missing")):
            raise ValueError(f"nan_policy must be 'raise' or 'missing', not {self.nan_policy!r}.")
        if not (isinstance(self.tol, Real) and self.tol >= 0):
            raise ValueError(f"tol must be a number >= 0, not {self.tol!r}.")
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)

    def _read_training_table(
        self, X: Table, sample_weight: ArrayLike | None
    ) -> tuple[UserTable, ObservedTable]:
        """Check the parameters and the table, and learn how it was measured."""
        self._check_parameters()
        table = read_table(self, X, reset=True, sample_weight=sample_weight)
        self._reader = learn_reader(self, table, self._counts_setting())
        self.counts_ = any(each.counts for each in self._reader.measurements)
        return table, self._observe_for_fit(table)

    def _counts_setting(self) -> bool | None:
        return None if is_auto(self.counts) else bool(self.counts)

    def _observe_for_fit(self, table: UserTable) -> ObservedTable:
        return table.observed(self._reader)

    def _read_new_table(
        self, X: Table, sample_weight: ArrayLike | None = None
    ) -> tuple[UserTable, ObservedTable]:
        check_is_fitted(self)
        table = read_table(self, X, reset=False, sample_weight=sample_weight)
        return table, table.observed(self._reader, exactly=self._reader.scores_exactly)

    def _fit_amounts(self, table: ObservedTable) -> AmountModel:
        """Fit the model of the amounts, and set ``alpha_``."""
        options = SolverOptions(self.tol, self.max_iter, self.n_jobs, self.verbose)
        power, alpha = self._choose_power(table), self._given_alpha(table)
        model, self.alpha_ = fit_penalised(table, power, alpha, self.l1_ratio, options)
        return model

    def _given_alpha(self, table: ObservedTable) -> float | None:
        return None if isinstance(self.alpha, str) else float(self.alpha)

    def _store_network(self, network: Network) -> None:
        self.couplings_ = network.couplings()
        self.partial_correlations_ = network.partial_correlations()
        if not has_couplings(len(network.sd)):
            self.couplings_[:] = self.partial_correlations_[:] = 0

    def _store_effects(self, model: AmountModel) -> None:
        self.coef_, self._term_means = log_fold_changes(model), model.table.term_means
        names = [name for each in self._reader.covariates for name in each.term_names()]
        self.covariate_names_ = as_objects(names)

    def _effects(self, terms: Floats) -> Floats:
        """What the covariates add to each log amount: shape (n_rows, n_parts)."""
        return (terms - self._term_means) @ self.coef_

    def _score_rows(self, table: ObservedTable) -> Floats:
        def of_exact(table: ObservedTable) -> Floats:
            effects = self._effects(table.terms) if table.terms.size else None
            return self._log_density(table.entries.values, effects)

        if table.entries.are_exact:
            return of_exact(table)
        scores, rows = np.empty(len(table.weights)), _uncertain_rows(table)
        scores[rows] = self._score_uncertain(table.take(rows))
        if len(exact := np.delete(np.arange(len(scores)), rows)):
            scores[exact] = of_exact(table.take(exact))
        return scores

    def _score_uncertain(self, table: ObservedTable) -> Floats:
        return self._infer(table).scores - self._log_normaliser()

    def _share_measurements(self, X: Table, sample_weight: ArrayLike | None) -> None:
        """Read new rows by what this larger table shows, as other densities fitted to it will."""
        table = read_table(self, X, reset=False, sample_weight=sample_weight)
        measurements = learn_reader(self, table, self._counts_setting()).measurements
        self._reader = replace(self._reader, measurements=measurements)

    def _infer(self, table: ObservedTable) -> Inference:
        typical_logs = self._typical_logs() + self._effects(table.terms)
        return infer(table.entries, typical_logs, self._prior(), self.n_jobs)

    @abstractmethod
    def _choose_power(self, table: ObservedTable) -> float:
        """The power of the Box-Cox transform under which the amounts are Gaussian."""

    @abstractmethod
    def _fitted_power(self) -> float: ...

    @abstractmethod
    def _fit_density(self, table: UserTable, model: AmountModel) -> bool:
        """Set the attributes of the density itself, and return whether its solvers converged."""

    @abstractmethod
    def _typical_logs(self) -> Floats:
        """The log amounts at which the deviations are 0, at the mean of the covariates."""

    @abstractmethod
    def _prior(self) -> Prior:
        """The density of the deviations, without its constant."""

    @abstractmethod
    def _log_normaliser(self) -> float:
        """The logarithm of that constant."""

    @abstractmethod
    def _deviation_moments(self) -> tuple[Floats, Floats]:
        """The mean and the covariance of the deviations."""

    @abstractmethod
    def _log_density(self, shares: Floats, effects: Floats | None) -> Floats:
        """Of exact rows, closed within each block. ``effects`` are those of their covariates."""

    @abstractmethod
    def _sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        """Rows that sum to 1, at the mean of the covariates."""


def is_auto(setting: object) -> bool:
    return isinstance(setting, str) and setting == "auto"


def _refuse_metadata_as_target(y: Any) -> None:
    shape: Any = getattr(y, "shape", ())
    if hasattr(y, "columns") or (len(shape) == 2 and shape[1] > 1):
        raise ValueError(
            "y is a table, but a density has no target and would ignore it. To adjust for "
            "metadata, join its columns to X and name them in covariates."
        )


def _uncertain_rows(table: ObservedTable) -> NDArray[np.intp]:
    return np.flatnonzero((table.entries.kinds != EXACT).any(axis=1))


def _closed_deviations(logs: Floats, prior: Prior) -> Floats:
    """From log amounts less their typical values, with any levels."""
    if not prior.power:
        return logs
    powered = softmax(prior.power * logs, axis=1)
    return (powered / (powered @ prior.level_weights @ prior.membership.T) - 1) / prior.power


def _mean_shares(model: AmountModel) -> Floats:
    """Each part's mean share of its block, with gaps at their expected values."""
    observed, entries = model.table, model.table.entries
    if entries.are_exact:
        return observed.row_weights @ entries.values
    amounts = entries.values * (entries.kinds <= COUNT)
    if (gaps := entries.kinds == MISSING).any():
        amounts[gaps] = np.exp(model.posterior().log_amounts()[gaps])
    return observed.row_weights @ close_blocks(amounts, observed.membership)
