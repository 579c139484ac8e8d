"""The maximum-entropy density of a composition, given its means and covariances."""

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skcompo._density.base import CompositionalDensity, is_auto
from skcompo._density.docstrings import SHARED_DOCS
from skcompo._density.family.density import Density
from skcompo._density.family.exponent import Exponent, interactions_of
from skcompo._density.family.powered import PoweredDensity
from skcompo._density.fitting import methods
from skcompo._density.fitting.gaussian import has_couplings
from skcompo._density.fitting.methods import ExactRows, MaxEntFit
from skcompo._density.fitting.model import AmountModel, SolverOptions
from skcompo._density.fitting.penalty import refuse_unpenalised
from skcompo._density.fitting.power import choose_power
from skcompo._density.fitting.scatter import Scatter
from skcompo._density.fitting.verdict import reproduces
from skcompo._density.observation.entries import ObservedTable
from skcompo._density.observation.few_counts import average_over_draws, propagation_errors
from skcompo._density.observation.measurement import LIMIT_FRACTION
from skcompo._density.observation.posterior import Prior
from skcompo._density.reading import TableReader, UserTable
from skcompo._utils.amounts import close_rows, part_names
from skcompo._utils.blas import one_blas_thread
from skcompo._utils.columns import find_each
from skcompo._utils.fitting import make_generator
from skcompo._utils.tables import column_labels
from skcompo._utils.typing import Floats, Seed, Table
from skcompo.exceptions import PoorFitWarning

_METHODS = ("auto", "pseudolikelihood", "likelihood")
# Below this power, ``u`` differs so little between rows that rounding shows.
_SMALLEST_POWER = 1e-6
# To the paper's model a zero is an ordinary value. An automatic limit that is all but 0 keeps the
# data's means, and still gives a part that was never seen a mean of its own.
_PAPERS_LIMIT_FRACTION = LIMIT_FRACTION / 20
# The published estimator's automatic ridge is this times (parts / rows)².
_PUBLISHED_RIDGE = 30
# In nats, and in nats a part. A larger error of log Z could change which of two models scores best.
_TOLERABLE_ERROR, _TOLERABLE_ERROR_A_PART = 0.1, 0.01


class CompositionalMaxEnt(CompositionalDensity):
    """The density ``exp(h·u + u'Ku / 2) / Z`` on the simplex, and the network of its parts.

    Of all densities with the data's means and covariances of u, it assumes the least. u is the
    shares raised to ``power`` and closed again. At power 1 this is the model of Weistuch et al.,
    and towards 0 it becomes the logit-normal. Powers in between follow long tails and still reach
    down to zero, as real counts do.

    Parameters
    ----------
    {penalty}
    power : float or "auto", default="auto"
        Above 0, and at most 1. "auto" takes the likeliest of 1, 1/2, ... 1/64, and keeps 1 unless
        that is clearly beaten.
    {table}
    method : {{"auto", "pseudolikelihood", "likelihood"}}, default="auto"
        "pseudolikelihood" is the published estimator: power 1, with every row taken as exact. It
        can find several peaks, but on tables with zeros or long tails its density misses the
        data. "likelihood" fits the best density with one peak. "auto" keeps the first where it
        applies and reproduces the data's means and spreads, and otherwise uses the second.
    reference : "auto", int or str, default="auto"
        Label or position of the part that the others trade against in the pseudolikelihood.
        "auto" takes a wide and seldom absent one, whatever the order of the columns.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the Monte Carlo steps that fitting and normalising need near the boundary.
    {solver}

    Attributes
    ----------
    power_ : float
        The power used. ``fields_`` and ``interactions_`` describe u, which depends on it.
    fields_ : ndarray of shape (n_parts,)
        h. The last is 0.
    interactions_ : ndarray of shape (n_parts, n_parts)
        K: symmetric, with a zero diagonal. It mostly reflects how stiff the two parts are by
        themselves; for a network, use ``partial_correlations_``.
    influence_ : ndarray of shape (n_parts,)
        The softmax of ``fields_``.
    method_ : str or None
        The method that gave this fit. None after :meth:`from_parameters`.
    reference_ : int
        Position of the reference part.
    {attributes}

    References
    ----------
    Weistuch, Zhu, Deasy and Tannenbaum (2022). The maximum entropy principle for compositional
    data. BMC Bioinformatics 23:449.

    Examples
    --------
    >>> import numpy as np
    >>> from skcompo import CompositionalMaxEnt
    >>> rivals = CompositionalMaxEnt.from_parameters(np.zeros(3), -6 * (1 - np.eye(3)))
    >>> model = CompositionalMaxEnt().fit(rivals.sample(20_000, random_state=0))
    >>> model.power_, model.interactions_[0].round()
    (1.0, array([ 0., -6., -6.]))
    """

    __doc__ = (__doc__ or "").format(**SHARED_DOCS)
    __module__ = "skcompo"
    # The data of a pseudolikelihood fit that the user chose, to check the density against.
    _unchecked_data: Scatter | None

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        l1_ratio: float = 0.0,
        power: float | str = "auto",
        counts: bool | str = "auto",
        detection_limit: Any = "auto",
        nan_policy: str = "raise",
        covariates: Any = None,
        blocks: Any = None,
        method: str = "auto",
        reference: int | str = "auto",
        random_state: Seed = 0,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.power = power
        self.counts = counts
        self.detection_limit = detection_limit
        self.nan_policy = nan_policy
        self.covariates = covariates
        self.blocks = blocks
        self.method = method
        self.reference = reference
        self.random_state = random_state
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_parameters(
        cls, fields: ArrayLike, interactions: ArrayLike, power: float = 1.0
    ) -> Self:
        """A model with a given h and K, ready to sample and to score measured rows.

        Parameters
        ----------
        fields : array-like of shape (n_parts,)
        interactions : array-like or DataFrame of shape (n_parts, n_parts)
            Symmetric. A DataFrame's column labels name the parts.
        power : float, default=1.0
            h and K describe the shares raised to this power and closed again.

        Returns
        -------
        model : CompositionalMaxEnt
            The same density in standard form: the diagonal of K is moved into the fields, and
            these are shifted so that the last is 0. ``log_partition_`` belongs to that form. The
            network is the one that an unpenalised fit to very many draws would give.
        """
        exponent = Exponent.from_parameters(*_read_parameters(fields, interactions))
        _check_power(power)
        model, n_parts = cls(power=power), len(exponent.centre)
        model.n_features_in_, model._column_labels = n_parts, column_labels(interactions)
        model._covariate_columns = np.array([], dtype=np.intp)
        if all(isinstance(label, str) for label in model._column_labels or [None]):
            model.feature_names_in_ = part_names(model)
        model._reader = TableReader.without_training(n_parts, exact=power == 1)
        model.alpha_, model.counts_ = 0.0, False
        model.coef_, model._term_means = np.empty((0, n_parts)), np.empty(0)
        model.covariate_names_, model.n_iter_ = np.empty(0, dtype=object), 0
        density = PoweredDensity(Density(exponent), float(power), model._reader.membership)
        with one_blas_thread():
            model._store_density(MaxEntFit(density, None, 0, True), n_parts - 1)
            model._store_network(methods.network_of(density))
            model.mean_ = density.mean_shares()
        return model

    @property
    def log_partition_(self) -> float:
        """log Z for ``fields_`` and ``interactions_``. It is computed when first needed."""
        check_is_fitted(self)
        with one_blas_thread():
            return self._powered.density.integral.log_partition - self._last_corner

    @property
    def log_partition_error_(self) -> float:
        """The estimated error of ``log_partition_``, and so of every score, in nats."""
        check_is_fitted(self)
        with one_blas_thread():
            return self._powered.density.integral.error

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not is_auto(self.power):
            _check_power(self.power)
        if not (isinstance(self.method, str) and self.method in _METHODS):
            raise ValueError(f"method must be one of {list(_METHODS)}, not {self.method!r}.")
        if self.method != "pseudolikelihood":
            return
        for setting, is_used in {
            "a sparse network (l1_ratio > 0)": self.l1_ratio > 0,
            "a power below 1": not is_auto(self.power) and self.power != 1,
            "counts=True": not is_auto(self.counts) and self.counts,
            "detection_limit": not is_auto(self.detection_limit),
            "nan_policy='missing'": self.nan_policy == "missing",
            "covariates": self.covariates is not None,
            "blocks": self.blocks is not None,
        }.items():
            if is_used:
                raise ValueError(
                    "method='pseudolikelihood' is the published estimator, with only a ridge "
                    f"penalty and exact rows. For {setting}, use method='auto'."
                )

    def _counts_setting(self) -> bool | None:
        return False if self.method == "pseudolikelihood" else super()._counts_setting()

    def _observe_for_fit(self, table: UserTable) -> ObservedTable:
        is_papers = self.method == "pseudolikelihood" or (
            not is_auto(self.power) and self.power == 1
        )
        return table.observed(self._reader, _PAPERS_LIMIT_FRACTION if is_papers else LIMIT_FRACTION)

    def _given_alpha(self, table: ObservedTable) -> float | None:
        if self.method == "pseudolikelihood" and is_auto(self.alpha):
            return _PUBLISHED_RIDGE * (table.n_parts / table.n_rows) ** 2
        return super()._given_alpha(table)

    def _choose_power(self, table: ObservedTable) -> float:
        if self.method == "pseudolikelihood":
            return 1.0
        if not isinstance(self.power, str):
            return float(self.power)
        is_sparse = self.l1_ratio > 0 and has_couplings(table.n_parts)
        return choose_power(table, allow_peaks=self.method == "auto" and not is_sparse)

    def _fitted_power(self) -> float:
        return self.power_

    def _fit_density(self, table: UserTable, model: AmountModel) -> bool:
        options = SolverOptions(self.tol, self.max_iter, self.n_jobs, self.verbose)
        seed = int(make_generator(self.random_state).integers(2**32))
        if self.method == "pseudolikelihood":
            return self._fit_as_published(table, model, options, seed)
        fit, reference = None, self._given_reference()
        if self.method == "auto" and methods.suits_pseudolikelihood(model):
            rows = ExactRows.of(model.expected_shares(), model.table.row_weights, reference)
            fit, reference = (
                methods.try_pseudolikelihood(rows, self.alpha_, options, seed),
                rows.reference,
            )
        fit = fit or methods.by_likelihood(model, options, seed)
        widest = int(np.argmax(self.mean_ * model.network.sd))
        self._store_density(fit, widest if reference is None else reference)
        if 2 * fit.n_too_wide > len(self.mean_):
            warnings.warn(
                f"In most directions the data spread much further than a max-ent density of power "
                f"{model.power:g} can, as is usual with long tails or clusters. Its means are "
                "right, but its spreads fall short. Use power='auto', or a smaller power.",
                PoorFitWarning,
                stacklevel=3,
            )
        return fit.converged

    def _fit_as_published(
        self, table: UserTable, model: AmountModel, options: SolverOptions, seed: int
    ) -> bool:
        entries = model.table.entries
        shares = entries.values if entries.are_exact else close_rows(table.counted_amounts())
        rows = ExactRows.of(shares, model.table.row_weights, self._given_reference())
        stand_in = methods.model_scatter(model) if rows.scatter.is_singular() else None
        if self.alpha_ == 0 and stand_in is not None:
            refuse_unpenalised(model.table)
        fit = methods.by_pseudolikelihood(rows, self.alpha_, options, seed, stand_in)
        if fit.diverging is not None and self.alpha_ == 0:
            raise ValueError(
                "With alpha=0 the pseudolikelihood has no maximum, because the other parts tell "
                f"exactly where part {part_names(self)[fit.diverging]!r} is zero. Regularise: use "
                "alpha='auto' or a positive alpha."
            )
        self._store_density(fit, rows.reference)
        self._reader = replace(self._reader, scores_exactly=True)
        self._unchecked_data = stand_in or rows.scatter
        return fit.converged

    def _given_reference(self) -> int | None:
        if is_auto(self.reference):
            return None
        n_parts = len(self.mean_)
        return int(find_each([self.reference], part_names(self), n_parts, "reference")[0])

    def _store_density(self, fit: MaxEntFit, reference: int) -> None:
        exponent = fit.density.density.exponent
        corners = exponent.corner_heights()
        # With a zero diagonal, h_i is the exponent at corner i.
        self.fields_, self._last_corner = corners - corners[-1], float(corners[-1])
        self.interactions_ = interactions_of(exponent.stiffness)
        self.influence_ = softmax(self.fields_)
        self.power_, self.method_, self.reference_ = fit.density.power, fit.method, reference
        self.n_iter_ = max(self.n_iter_, fit.n_iter)
        self._powered, self._unchecked_data = fit.density, None

    def _typical_logs(self) -> Floats:
        return np.log(self._powered.density.exponent.centre) / self.power_

    def _prior(self) -> Prior:
        powered = self._powered
        return Prior(
            self.power_, powered.membership, powered.level_weights, *powered.quadratic_form()
        )

    def _log_normaliser(self) -> float:
        centre = self._powered.density.exponent.centre
        return self._powered.log_constant() - float(np.log(centre).sum())

    def _deviation_moments(self) -> tuple[Floats, Floats]:
        return self._powered.deviation_moments()

    def _score_rows(self, table: ObservedTable) -> Floats:
        self._warn_if_off_the_data()
        integral = self._powered.density.integral
        if integral.error > _TOLERABLE_ERROR + _TOLERABLE_ERROR_A_PART * len(integral.mean):
            warnings.warn(
                f"The normalising constant is uncertain by {integral.error:.2g} nats, and so is "
                "every score. The density has too many peaks; method='likelihood' gives one.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return super()._score_rows(table)

    def _score_uncertain(self, table: ObservedTable) -> Floats:
        scores, errors = super()._score_uncertain(table), propagation_errors(table, self.power_)
        if len(rows := np.flatnonzero(errors)):
            u, weights, _ = self._powered.density.weighted_draws(4000)
            few, draws = table.take(rows), self._powered.to_shares(u)
            averages, noise = average_over_draws(few, self._effects(few.terms), draws, weights)
            scores[rows] = np.where(noise < errors[rows], averages, scores[rows])
        return scores

    def _log_density(self, shares: Floats, effects: Floats | None) -> Floats:
        return self._powered.log_density(shares, effects)

    def _sample(self, n_samples: int, rng: np.random.Generator) -> Floats:
        self._warn_if_off_the_data()
        u, mixed = self._powered.density.sample(n_samples, rng, self.n_jobs, self.verbose)
        if not mixed:
            warnings.warn(
                "The sampler could not explore the whole density, so the draws may be biased.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self._powered.to_shares(u)

    def _warn_if_off_the_data(self) -> None:
        data = self._unchecked_data
        if data is not None and not reproduces(self._powered.density, data):
            warnings.warn(
                "This pseudolikelihood density misses the means or spreads of its data, as is "
                "usual with zeros or long tails. Its scores and draws say little about them: "
                "fit with method='auto'.",
                PoorFitWarning,
                stacklevel=4,
            )


def _check_power(power: object) -> None:
    if isinstance(power, bool) or not (
        isinstance(power, Real) and _SMALLEST_POWER <= float(power) <= 1
    ):
        raise ValueError(
            f"power must be 'auto' or a number from {_SMALLEST_POWER:g} to 1, not {power!r}. The "
            "limit at 0 is LogitNormalCompositional."
        )


def _read_parameters(fields: Table, interactions: Table) -> tuple[Floats, Floats]:
    h, K = np.array(fields, dtype=float), np.array(interactions, dtype=float)
    if h.ndim != 1 or len(h) < 2 or K.shape != (len(h), len(h)):
        raise ValueError(
            "fields must have one entry, and interactions one row and one column, for each of "
            f"two parts or more. Their shapes are {h.shape} and {K.shape}."
        )
    for name, values in ("fields", h), ("interactions", K):
        if not np.isfinite(values).all():
            position = np.argwhere(~np.isfinite(values))[0].tolist()
            raise ValueError(f"{name}{position} is NaN or infinite. Give it a finite value.")
    i, j = np.unravel_index(np.abs(K - K.T).argmax(), K.shape)
    if abs(K[i, j] - K[j, i]) > 1e-8 * np.abs(K).max():
        raise ValueError(
            f"interactions must be symmetric, but [{i}, {j}] is {K[i, j]:g} and [{j}, {i}] is "
            f"{K[j, i]:g}. Pass (K + K.T) / 2."
        )
    labels = column_labels(interactions)
    if labels and hasattr(fields, "iloc") and set(fields.keys()) == set(labels):
        h = np.array([fields[label] for label in labels], dtype=float)
    return h, (K + K.T) / 2
