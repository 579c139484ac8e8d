"""Solving ``x = update(x)`` by iteration, with Anderson acceleration.

References
----------
Walker and Ni (2011). Anderson acceleration for fixed-point iterations. SIAM J Numer Anal 49:1715.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from skcompo._density.family.linalg import extrapolate
from skcompo._utils.typing import Floats


def find_fixed_point(
    update: Callable[[Floats], Floats | None],
    point: Floats,
    image: Floats,
    tol: float,
    max_iter: int,
) -> tuple[Floats, int, bool]:
    """Iterate ``update`` from ``point``, whose ``image`` is known, with Anderson acceleration.

    ``update`` returns None for a point that is not valid, which only an extrapolation can be.
    Returns the last image, the number of iterations, and whether the changes fell below ``tol``.
    """
    trail: deque[tuple[Floats, Floats]] = deque(maxlen=5)
    for n_iter in range(1, max_iter + 1):
        change = image - point
        if np.max(np.abs(change) / np.maximum(np.abs(image), 1)) <= tol:
            return image, n_iter, True
        trail.append((image, change))
        images, changes = np.array(trail).swapaxes(0, 1)
        leap = extrapolate(images, changes, caution=1e-6) - image if n_iter > 2 else 0 * image
        # Leap no further than a factor of about 1.5, and never against the plain iteration.
        point = image + leap / max(1, 2 * np.abs(leap).max()) * ((leap + change) @ change > 0)
        if (result := update(point)) is None:
            point, result = image, update(image)
        assert result is not None
        image = result
    return image, max_iter, False
