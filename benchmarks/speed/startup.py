"""What a new process pays, and the kernel by itself. Run as a script, it prints one figure."""

import json
import re
import subprocess
import sys
from time import perf_counter
from timeit import repeat

import numpy as np

from benchmarks.speed.case import composition, count_table, responses


def import_time():
    import joblib  # noqa: F401
    import numba  # noqa: F401
    import sklearn.linear_model
    import sklearn.model_selection  # noqa: F401

    start = perf_counter()
    import skcompo  # noqa: F401

    return f"{perf_counter() - start:.2f} s"


def main_command():
    start = perf_counter()
    subprocess.run([sys.executable, "-m", "skcompo"], check=True, capture_output=True)
    return f"{perf_counter() - start:.1f} s"


def first_fit(kind):
    import skcompo

    if kind == "max-ent":
        model, data = skcompo.CompositionalMaxEnt(), [composition("2,000 x 20")]
    elif kind == "count":
        model, data = skcompo.CompositionalMaxEnt(l1_ratio=1), [count_table("200 x 40")]
    else:
        model, data = skcompo.ChannelCapacity(), responses("1,000 x 3 x 4")
    start = perf_counter()
    model.fit(*data)
    return f"{perf_counter() - start:.2f} s"


def kernel_time(name):
    """On the conditionals of the fitted model, at every row of its table."""
    from skcompo import CompositionalMaxEnt
    from skcompo._density.family.kernels import integrate_all

    X = composition(name)
    model = CompositionalMaxEnt(alpha=0, method="pseudolikelihood", reference=-1).fit(X)
    X, K = X[: 50_000 // X.shape[1]], model.interactions_
    gradients, b = model.fields_ + X @ K, -K[-1, :-1]
    a = gradients[:, :-1] - gradients[:, -1:] - 2 * b * X[:, :-1]
    arguments = np.array(np.broadcast_arrays(a, b, 0.0, X[:, :-1] + X[:, -1:])).mT.reshape(4, -1)
    seconds = min(repeat(lambda: integrate_all(arguments), number=1, repeat=30))
    return f"{seconds / arguments.shape[1] * 1e9:.1f} ns"


def vector_instructions():
    """Needs an empty cache, because Numba keeps no assembly for what it loads."""
    from skcompo._density.family import kernels

    kernels.interval_moments(1.0, 1.0, 0.0, 1.0)
    counts = []
    for function in kernels._closed_form, kernels._add_piece:
        assembly = function.inspect_asm(function.signatures[0])
        counts.append(len(re.findall(r"vfn?m\w+pd\s.*%[yz]mm|fml[as]\s+v\d+\.2d", assembly)))
    return f"{counts[0]} in the closed form, {counts[1]} in the quadrature"


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
