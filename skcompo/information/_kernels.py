"""Numba kernels for multinomial logistic regression and for the bound on information.

They share the softmax and the Cholesky solver, and so must share a file. Scores are stored with
a row for each class, and cells are taken in blocks, so that every loop vectorises across cells.
"""

import numpy as np

from skcompo._jit import REORDERED, kernel
from skcompo._typing import Booleans, Floats, Integers

_BLOCK = 256
_ROUGH_STEPS = 8  # Of a fit from zero, before its first full Hessian.
_MEMORY = 30  # Pairs of steps and gradient changes that L-BFGS keeps.


@kernel(REORDERED)
def _dot(a: Floats, b: Floats, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += a[i] * b[i]
    return total


@kernel(inline="always")
def _exp_of_negative(x: float) -> float:
    """exp(x) for x <= 0, held at exp(-40). Unlike the library's, this one vectorises."""
    t = max(x, -40.0) / 128
    high = 1 / 40320 + t * (1 / 362880 + t * (1 / 3628800 + t * (1 / 39916800)))
    middle = 1 / 24 + t * (1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * high)))
    y = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * middle)))
    for _ in range(7):
        y *= y
    return y


@kernel()
def _softmax(scores: Floats, top: Floats, total: Floats) -> None:
    """Turn each column into probabilities, in place. Its log-sum-exp was top + log(total)."""
    n_classes, n = scores.shape
    for i in range(n):
        top[i] = -np.inf
        total[i] = 0.0
    for c in range(n_classes):
        for i in range(n):
            top[i] = max(top[i], scores[c, i])
    for c in range(n_classes):
        for i in range(n):
            value = _exp_of_negative(scores[c, i] - top[i])
            scores[c, i] = value
            total[i] += value
    for c in range(n_classes):
        for i in range(n):
            scores[c, i] /= total[i]


@kernel()
def cholesky(matrix: Floats, shift: Floats) -> tuple[Floats, bool]:
    """The lower factor of matrix + diag(shift), and whether that sum was positive definite.

    A pivot that is not positive is replaced, so the factor always serves as a preconditioner.
    """
    size = len(matrix)
    lower = np.zeros((size, size))
    definite = True
    for i in range(size):
        for j in range(i):
            lower[i, j] = (matrix[i, j] - _dot(lower[i], lower[j], j)) / lower[j, j]
        diagonal = matrix[i, i] + shift[i]
        pivot = diagonal - _dot(lower[i], lower[i], i)
        if not pivot > 1e-13 * abs(diagonal):
            definite = False
            pivot = abs(diagonal) + 1e-300
        lower[i, i] = np.sqrt(pivot)
    return lower, definite


@kernel()
def _cholesky_solve(lower: Floats, vector: Floats) -> None:
    """Solve in place for the leading entries of ``vector``."""
    size = len(lower)
    for i in range(size):
        vector[i] = (vector[i] - _dot(lower[i], vector, i)) / lower[i, i]
    for i in range(size - 1, -1, -1):
        value = vector[i] / lower[i, i]
        vector[i] = value
        for j in range(i):
            vector[j] -= value * lower[i, j]


@kernel()
def _add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel()
def _logistic_loss(
    design: Floats, codes: Integers, used: Booleans, penalty: Floats, coef: Floats, slope: Floats
) -> float:
    """The penalised negative log-likelihood of the used rows. Its gradient goes in ``slope``."""
    n, n_features = design.shape
    weights = coef.reshape(n_features, -1)
    top, total = np.empty(_BLOCK), np.empty(_BLOCK)
    loss = 0.0
    for k in range(len(coef)):
        slope[k] = penalty[k] * coef[k]
        loss += 0.5 * slope[k] * coef[k]
    product = 1.0  # One logarithm then serves many rows.
    for start in range(0, n, _BLOCK):
        block = design[start : start + _BLOCK]
        scores = np.dot(weights.T, block.T)
        for i in range(len(block)):
            if used[start + i]:
                loss -= scores[codes[start + i], i]
        _softmax(scores, top, total)
        for i in range(len(block)):
            if used[start + i]:
                scores[codes[start + i], i] -= 1.0
                loss += top[i]
                product *= total[i]
                if product > 1e250:
                    loss += np.log(product)
                    product = 1.0
            else:
                for c in range(len(scores)):
                    scores[c, i] = 0.0
        _add_multiple(slope, 1.0, np.dot(block.T, scores.T).ravel())
    return loss + np.log(product)


@kernel(inline="always")
def _multiply_rows(rows: Floats, with_itself: int, products: Floats) -> None:
    """The product of each pair of rows, in the order of a lower triangle."""
    pair = 0
    for a in range(len(rows)):
        for b in range(a + with_itself):
            for i in range(rows.shape[1]):
                products[pair, i] = rows[a, i] * rows[b, i]
            pair += 1


@kernel()
def _logistic_hessian(
    design: Floats, used: Booleans, coef: Floats, n_dense: int, stride: int
) -> tuple[Floats, Floats]:
    """The unpenalised Hessian among the first ``n_dense`` features, and its diagonal beyond.

    Only one row in about ``stride`` is read: a preconditioner need not be exact.
    """
    n, n_features = design.shape
    weights = coef.reshape(n_features, -1)
    m = weights.shape[1]
    dense = np.zeros((n_dense * m, n_dense * m))
    diagonal = np.zeros((n_features, m))
    n_pairs, n_products = m * (m - 1) // 2, n_dense * (n_dense + 1) // 2
    sums = np.zeros((n_pairs, n_products))
    rows, columns = np.zeros((_BLOCK, n_features)), np.empty((n_dense, _BLOCK))
    pairs, products = np.empty((n_pairs, _BLOCK)), np.empty((n_products, _BLOCK))
    top, total = np.empty(_BLOCK), np.empty(_BLOCK)
    row = 0
    while row < n:
        filled = 0
        while row < n and filled < _BLOCK:
            if used[row]:
                for j in range(n_features):
                    rows[filled, j] = design[row, j]
                filled += 1
            row += 1 + row * 7919 % 104729 % (2 * stride - 1)  # Irregular, as rows may cycle.
        for i in range(filled, _BLOCK):
            for j in range(n_features):
                rows[i, j] = 0.0
        p = np.dot(weights.T, rows.T)
        _softmax(p, top, total)
        for j in range(n_dense):
            for i in range(_BLOCK):
                columns[j, i] = rows[i, j]
        _multiply_rows(p, 0, pairs)
        _multiply_rows(columns, 1, products)
        _add_multiple(sums.ravel(), stride, np.dot(pairs, products.T).ravel())
        if n_dense < n_features:
            for i in range(filled):
                for j in range(n_features):
                    rows[i, j] *= rows[i, j]
                for c in range(m):
                    p[c, i] *= 1 - p[c, i]
            _add_multiple(diagonal.ravel(), stride, np.dot(rows.T, p.T).ravel())
    for j in range(n_dense):
        for k in range(n_dense):
            pair, trace = 0, 0.0
            product = max(j, k) * (max(j, k) + 1) // 2 + min(j, k)
            for a in range(m):
                for b in range(a):
                    value = sums[pair, product]
                    dense[j * m + a, k * m + b] = dense[j * m + b, k * m + a] = -value
                    dense[j * m + a, k * m + a] += value
                    dense[j * m + b, k * m + b] += value
                    trace += 2 * value
                    pair += 1
            if j == k:  # A shift of all classes changes nothing: give that direction curvature.
                for a in range(m):
                    for b in range(m):
                        dense[j * m + a, j * m + b] += trace / (m * m)
    return dense, diagonal.ravel()


@kernel()
def _quasi_newton_step(
    slope: Floats, lower: Floats, diagonal: Floats, steps: Floats, changes: Floats, count: int
) -> Floats:
    """The L-BFGS step (to be subtracted), starting from the factored Hessian."""
    size = len(slope)
    step = slope.copy()
    shares = np.empty(_MEMORY)
    oldest = max(count - _MEMORY, 0)
    for age in range(count - 1, oldest - 1, -1):
        k = age % _MEMORY
        shares[k] = _dot(steps[k], step, size)
        _add_multiple(step, -shares[k], changes[k])
    _cholesky_solve(lower, step)
    for k in range(len(lower), size):
        step[k] /= diagonal[k]
    for age in range(oldest, count):
        k = age % _MEMORY
        _add_multiple(step, shares[k] - _dot(changes[k], step, size), steps[k])
    return step


@kernel()
def minimise_logistic(
    design: Floats,
    codes: Integers,
    used: Booleans,
    penalty: Floats,
    coef: Floats,
    lower: Floats,
    diagonal: Floats,
    n_dense: int,
    stride: int,
    patience: int,
    tol: float,
    max_iter: int,
) -> tuple[Floats, Floats, int, bool]:
    """Move ``coef`` (features by classes, flat) to the optimum for the used rows.

    L-BFGS, preconditioned by the Hessian ``lower``, ``diagonal``. That may come from a
    neighbouring problem or be empty, and is renewed after ``patience`` steps. Stops when the
    predicted gain is under ``tol`` nats. Returns the Hessian, the steps taken and success.
    """
    size = len(coef)
    slope, new_slope = np.empty(size), np.empty(size)
    steps, changes = np.empty((_MEMORY, size)), np.empty((_MEMORY, size))
    loss = _logistic_loss(design, codes, used, penalty, coef, slope)
    count = np.int64(0)
    stale, warm = len(lower) == 0, _dot(coef, coef, size) > 0
    for iteration in range(max_iter):
        if stale:
            # Far from the optimum, a full Hessian is not worth its cost.
            width = n_dense if iteration or warm else min(n_dense, 2)
            dense, diagonal = _logistic_hessian(design, used, coef, width, stride)
            lower, _ = cholesky(dense, penalty)
            _add_multiple(diagonal, 1.0, penalty)
            count = 0
        step = _quasi_newton_step(slope, lower, diagonal, steps, changes, count)
        gain = _dot(step, slope, size)
        if gain < 2 * tol + 1e-13 * loss:
            _add_multiple(coef, -1.0, step)
            return lower, diagonal, iteration + 1, True
        length = 1.0
        while True:
            trial = coef.copy()
            _add_multiple(trial, -length, step)
            new_loss = _logistic_loss(design, codes, used, penalty, trial, new_slope)
            if new_loss <= loss - 1e-4 * length * gain + 1e-13 * loss:
                break
            length *= 0.3
            if length < 1e-20:
                return lower, diagonal, iteration, False
        curvature = length * (gain - _dot(step, new_slope, size))
        if curvature > 1e-10 * length * gain:
            k, scale = count % _MEMORY, 1 / np.sqrt(curvature)
            for j in range(size):
                steps[k, j] = -length * step[j] * scale
                changes[k, j] = (new_slope[j] - slope[j]) * scale
            count += 1
            stale = count >= patience or (not warm and iteration == _ROUGH_STEPS)
        else:
            stale = True
        for j in range(size):
            coef[j] = trial[j]
        loss, slope, new_slope = new_loss, new_slope, slope
    return lower, diagonal, max_iter, False


@kernel()
def fit_pairs(
    design: Floats, ends: Integers, alpha: float, coef: Floats, patience: int, tol: float
) -> tuple[Floats, bool]:
    """The published PCD: refit each pair of inputs, and average the top posterior.

    Rows are sorted by input. ``coef`` (pairs by flat coefficients) holds a start for each pair
    of the lower triangle, and is updated. ``tol`` is per row. Also returns whether all converged.
    """
    m, n_features = len(ends) - 1, design.shape[1]
    pcd = np.zeros((m, m))
    penalty = np.zeros(2 * n_features)
    for k in range(2, len(penalty)):
        penalty[k] = alpha
    no_factor, no_diagonal, one = np.empty((0, 0)), np.empty(0), np.int64(1)
    n_dense, max_iter = min(n_features, 200), np.int64(1000)
    converged, pair = True, 0
    for a in range(m):
        for b in range(a):
            n_b, n_a = ends[b + 1] - ends[b], ends[a + 1] - ends[a]
            rows, codes = np.zeros((n_b + n_a, n_features)), np.zeros(n_b + n_a, dtype=np.intp)
            used = np.empty(len(rows), dtype=np.bool_)
            _add_multiple(rows[:n_b].ravel(), 1.0, design[ends[b] : ends[b + 1]].ravel())
            _add_multiple(rows[n_b:].ravel(), 1.0, design[ends[a] : ends[a + 1]].ravel())
            for i in range(len(rows)):
                codes[i], used[i] = i >= n_b, True
            converged &= minimise_logistic(
                rows, codes, used, penalty, coef[pair], no_factor, no_diagonal, n_dense, one,
                patience, tol * len(rows), max_iter,
            )[3]  # fmt: skip
            scores = np.dot(coef[pair].reshape(n_features, -1).T, rows.T)
            shift, top = np.log(n_a / n_b), np.empty(len(rows))
            for i in range(len(rows)):
                top[i] = 1 / (1 + _exp_of_negative(-abs(scores[1, i] - scores[0, i] - shift)))
            for i in range(len(rows)):
                pcd[a, b] += top[i] * (0.5 / n_b if i < n_b else 0.5 / n_a)
            pcd[b, a] = pcd[a, b]
            pair += 1
    return pcd, converged


@kernel(REORDERED)
def _mean_log_posteriors(
    scores: Floats, ends: Integers, weights: Floats, parameters: Floats, masses: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each input's weighted mean of log softmax(temperature * scores + intercepts).

    Unless ``masses`` is empty, also the gradient of each mean, and minus the Hessian of the sum
    of the means times ``masses``.
    """
    m = len(scores)
    means, slopes, hessian = np.zeros(m), np.zeros((m, m + 1)), np.zeros((m + 1, m + 1))
    top, total = np.empty(_BLOCK), np.empty(_BLOCK)
    temperature = parameters[m]
    for x in range(m):
        for start in range(ends[x], ends[x + 1], _BLOCK):
            n = min(_BLOCK, ends[x + 1] - start)
            w = weights[start : start + n]
            table = np.zeros((m + 1, n))  # Probabilities, and below them the expected score.
            for c in range(m):
                s, intercept = scores[c, start : start + n], parameters[c]
                for i in range(n):
                    table[c, i] = temperature * s[i] + intercept
            means[x] += _dot(w, table[x], n)
            _softmax(table[:m], top, total)
            if len(masses) == 0:
                for i in range(n):
                    means[x] -= w[i] * (top[i] + np.log(total[i]))
                continue
            weighted = np.empty((m + 1, n))
            for c in range(m):
                s = scores[c, start : start + n]
                share, first, second = 0.0, 0.0, 0.0
                for i in range(n):
                    table[m, i] += table[c, i] * s[i]
                for i in range(n):
                    value = weighted[c, i] = w[i] * table[c, i]
                    share += value
                    first += value * s[i]
                    second += value * s[i] * s[i]
                slopes[x, c] -= share
                slopes[x, x] += share
                slopes[x, m] -= first
                hessian[c, c] += masses[x] * share
                hessian[c, m] += masses[x] * first
                hessian[m, c] += masses[x] * first
                hessian[m, m] += masses[x] * second
            for i in range(n):
                weighted[m, i] = w[i] * table[m, i]
            slopes[x, m] += _dot(w, scores[x, start : start + n], n)
            _add_multiple(hessian.ravel(), -masses[x], np.dot(weighted, table.T).ravel())
    return means, slopes, hessian


@kernel()
def _bound(means: Floats, prior: Floats) -> tuple[float, Floats]:
    """J and the input distribution: ``prior``, or if that is empty the best one."""
    masses, value = np.empty(len(means)), 0.0
    if len(prior):
        for x in range(len(means)):
            masses[x] = prior[x]
            value += prior[x] * (means[x] - np.log(prior[x] + 1e-300))
        return value, masses
    for x in range(len(means)):
        value += np.exp(means[x])
    for x in range(len(means)):
        masses[x] = np.exp(means[x]) / value
    return np.log(value), masses


@kernel()
def maximise_bound(
    scores: Floats,
    ends: Integers,
    weights: Floats,
    prior: Floats,
    start: Floats,
    max_temperature: float,
    tol: float,
    max_iter: int,
) -> tuple[float, Floats, Floats, int, bool]:
    """Maximise J by damped Newton steps in the intercepts and, last, the temperature.

    Input x owns the cells from ``ends[x]`` to ``ends[x + 1]``, whose weights sum to 1. An empty
    ``prior`` is optimised too. Returns J in nats, the input distribution, the parameters, the
    steps taken and success.
    """
    m = len(scores)
    parameters, nothing = start.copy(), np.empty(0)
    value, masses = _bound(
        _mean_log_posteriors(scores, ends, weights, parameters, nothing)[0], prior
    )
    damping = 1e-2
    for iteration in range(max_iter):
        _, slopes, hessian = _mean_log_posteriors(scores, ends, weights, parameters, masses)
        slope, scale = np.zeros(m + 1), np.empty(m + 1)
        for x in range(m):
            _add_multiple(slope, masses[x], slopes[x])
        for j in range(m + 1):
            scale[j] = abs(hessian[j, j]) + 1e-12
        if len(prior) == 0:  # The best distribution moves with the parameters.
            for x in range(m):
                _add_multiple(slopes[x], -1.0, slope)
                for j in range(m + 1):
                    _add_multiple(hessian[j], -masses[x] * slopes[x, j], slopes[x])
        if parameters[m] == (max_temperature if slope[m] > 0 else 0.0):
            scale[m] = 1e100
        while True:
            shift = np.zeros(m + 1)
            _add_multiple(shift, damping, scale)
            lower, definite = cholesky(hessian, shift)
            if definite:
                trial = slope.copy()
                _cholesky_solve(lower, trial)
                gain = _dot(trial, slope, m + 1)
                for j in range(m):
                    trial[j] = parameters[j] + max(-3.0, min(trial[j], 3.0))
                trial[m] = max(0.0, min(parameters[m] + trial[m], max_temperature))
                new_value, new_masses = _bound(
                    _mean_log_posteriors(scores, ends, weights, trial, nothing)[0], prior
                )
                if new_value > value:
                    break
            damping *= 5
            if damping > 1e8 or (definite and gain < tol):
                return value, masses, parameters, iteration + 1, True
        value, masses, parameters = new_value, new_masses, trial
        if gain < tol and damping < 1:
            return value, masses, parameters, iteration + 1, True
        damping = max(damping / 5, 1e-6)
    return value, masses, parameters, max_iter, False


@kernel()
def alternate(
    ratios: Floats,
    ends: Integers,
    weights: Floats,
    own: Floats,
    p: Floats,
    tol: float,
    max_iter: int,
) -> tuple[float, Floats, int, bool]:
    """The published alternating maximisation, from the distribution ``p``.

    ``ratios`` are likelihood ratios of at most 1, and ``own`` is each input's mean log ratio.
    Returns J in nats, the input distribution, the rounds taken and success.
    """
    m = len(ratios)
    means, nothing, mixture = np.empty(m), np.empty(0), np.empty(_BLOCK)
    value = -np.inf
    for iteration in range(max_iter):
        for x in range(m):
            means[x] = own[x] + np.log(p[x] + 1e-100)
            weight, product = 0.0, 1.0  # One logarithm serves a run of equal weights.
            for start in range(ends[x], ends[x + 1], _BLOCK):
                n = min(_BLOCK, ends[x + 1] - start)
                for i in range(n):
                    mixture[i] = 1e-100
                for c in range(m):
                    _add_multiple(mixture[:n], p[c], ratios[c, start : start + n])
                w = weights[start : start + n]
                for i in range(n):
                    if w[i] != weight or product < 1e-200:
                        means[x] -= weight * np.log(product)
                        weight, product = w[i], 1.0
                    product *= mixture[i]
            means[x] -= weight * np.log(product)
        previous = value
        value, p = _bound(means, nothing)
        if abs(value - previous) < tol:
            return value, p, iteration + 1, True
    return value, p, max_iter, False
