"""The published recipe: one classifier, scored on the cells that trained it.

References
----------
Jetka, Nienaltowski, Winarski, Błoński and Komorowski (2019). Information-theoretic analysis of
multivariate single-cell signaling responses. PLoS Computational Biology 15, e1007132.
"""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import clone

from skcompo._utils.parallel import run_tasks
from skcompo._utils.typing import Floats, Integers
from skcompo.information._blahut_arimoto import blahut_arimoto
from skcompo.information._bound import (
    BITS_PER_NAT,
    Calibration,
    ScoredCells,
    evaluate,
    log_ratios,
    normalise,
)
from skcompo.information._cells import Cells
from skcompo.information._conditioning import Conditioning
from skcompo.information._estimate import CapacityEstimate, Decoding, in_bits
from skcompo.information._params import CapacityParams
from skcompo.information._scoring import Decoder, TrainingData, fit_decoder

# Too small to move a published digit, and enough to keep a probability of 0 finite.
_PRIOR_SHARE = 1e-30
# Inputs that are never confused fit any prior. This weight settles on the training frequencies.
_PULL_TO_TRAINING = 1e-3


def estimate_in_sample(params: CapacityParams, cells: Cells, *, pcd: bool) -> CapacityEstimate:
    """The figures of the published recipe. ``pcd=False`` saves a fit for each pair of inputs."""
    decoding = _decode(params, cells)
    scored, m = decoding.cells, len(cells.classes)
    value, optimal, n_iter, converged = blahut_arimoto(scored, params.tol, params.max_iter)
    uniform = Calibration.of_bayes_rule(np.full(m, 1 / m))
    given = Calibration.of_bayes_rule(params.distribution)
    information, information_se = evaluate(scored, given)
    is_uniform = np.array_equal(given.distribution, uniform.distribution)
    at_uniform = information if is_uniform else evaluate(scored, uniform)[0]
    return CapacityEstimate(
        capacity=in_bits(max(value, information, at_uniform), uniform.distribution),
        capacity_se=evaluate(scored, Calibration.of_bayes_rule(optimal))[1] * BITS_PER_NAT,
        information=in_bits(information, given.distribution),
        information_se=information_se * BITS_PER_NAT,
        optimal_distribution=optimal,
        given=given,
        uniform=given if is_uniform else uniform,
        n_iter=n_iter,
        converged=converged or params.tol == 0,
        decoding=decoding,
        pcd=_mean_top_posteriors(params, cells, decoding) if pcd else None,
    )


def _decode(params: CapacityParams, cells: Cells) -> Decoding:
    rows = np.arange(len(cells.codes))
    scores, decoder = _fit_and_score(params.classifier, cells)
    if len(cells.side) == 0:
        return Decoding(ScoredCells.weigh(scores, cells.codes, units=cells.groups), rows, decoder)
    side_cells = cells.side_as_responses()
    side_scores, side_decoder = _fit_and_score(params.side_classifier, side_cells)
    observed = Calibration.of_bayes_rule(cells.counts / len(rows))
    conditioning = Conditioning(side_decoder, observed, observed)
    scores = conditioning.scores(scores, side_scores)
    scored = conditioning.weigh(scores, side_scores, cells.codes, cells.groups)
    return Decoding(scored, rows, decoder, conditioning)


def _fit_and_score(classifier: Any, cells: Cells) -> tuple[Floats, Decoder]:
    rows = np.arange(len(cells.codes))
    decoder = fit_decoder(classifier, TrainingData(cells.table_of, cells.codes, cells.groups), rows)
    probabilities = decoder.probabilities(cells.table_of(rows))
    prior = _assumed_prior(probabilities, cells.codes)
    decoder = replace(decoder, frequencies=prior, prior_share=_PRIOR_SHARE)
    return log_ratios(probabilities, prior, _PRIOR_SHARE), decoder


def _assumed_prior(probabilities: Floats, codes: Integers) -> Floats:
    """The frequencies of the inputs under which a classifier's posteriors hold.

    They are not those of the training cells if it balances its classes. Posteriors average to
    their prior, so the prior is the stationary distribution of the inputs' mean posteriors.

    ``probabilities`` has shape (n_inputs, n_cells), and ``codes`` gives each cell's true input.
    """
    counts = np.bincount(codes)
    mean_posteriors = np.array([np.bincount(codes, row) for row in probabilities]) / counts
    system = (1 + _PULL_TO_TRAINING) * np.eye(len(counts)) - mean_posteriors
    return np.linalg.solve(system, _PULL_TO_TRAINING * counts / len(codes))


def _mean_top_posteriors(params: CapacityParams, cells: Cells, decoding: Decoding) -> Floats:
    """The published PCD: the mean of the larger posterior, from a fit to each pair of inputs.

    A fitted classifier may offer ``pair_proba``, to start those fits from its own.
    """
    assert decoding.decoder is not None
    m, classifier = len(cells.classes), decoding.decoder.classifier
    if hasattr(classifier, "pair_proba") and len(cells.side) == 0:
        own = classifier.pair_proba(cells.table_of(decoding.rows), cells.codes)
        # From the pair's own frequencies to equal ones.
        means = np.empty((m, m))
        for x, ratios in enumerate(cells.counts[:, None] / cells.counts):
            rows = own.compress(cells.codes == x, axis=0)
            at_equal_odds = rows / (rows + ratios * (1 - rows))
            means[x] = 0.5 + np.einsum("ij->j", np.abs(at_equal_odds - 0.5)) / len(rows)
        pcd = (means + means.T) / 2
    else:
        pairs, pcd = list(combinations(range(m), 2)), np.empty((m, m))
        pcd[np.triu_indices(m, 1)] = pcd.T[np.triu_indices(m, 1)] = run_tasks(
            _refit_pair,
            [(params, cells, *pair) for pair in pairs],
            description="Pairs",
            **params.workers(len(pairs), params.work(*cells.X.shape)),
        )
    np.fill_diagonal(pcd, np.nan)
    return pcd


def _refit_pair(params: CapacityParams, cells: Cells, a: int, b: int) -> float:
    """The mean top posterior of two equally likely inputs."""
    pair = cells.take(np.flatnonzero((cells.codes == a) | (cells.codes == b)))
    pair = replace(pair, codes=(pair.codes == b).astype(np.intp), classes=cells.classes[[a, b]])
    classifiers = {
        name: _with_pair_weights(classifier, a, b)
        for name in ("classifier", "side_classifier")
        if (classifier := getattr(params, name)) is not None
    }
    scored = _decode(replace(params, **classifiers), pair).cells
    tops = np.broadcast_to(normalise(scored.scores).max(axis=0), scored.scores.shape)
    return float(scored.input_means(tops).mean())


def _with_pair_weights(classifier: Any, a: int, b: int) -> Any:
    """A clone whose class weights follow inputs a and b to their new codes, 0 and 1."""
    weights = {
        name: {0: value.get(a, 1), 1: value.get(b, 1)}
        for name, value in classifier.get_params().items()
        if name.endswith("class_weight") and isinstance(value, dict)
    }
    return clone(classifier).set_params(**weights) if weights else classifier
