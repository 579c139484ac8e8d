"""What a timed case is, and the register of all of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.common import read_table


@dataclass
class Case:
    ours: Callable[[], object]
    rival: Callable[[], object] | None = None
    rival_name: str = ""
    # Given both results, says how well they agree.
    remark: Callable[[object, object], str] | None = None
    # Loads the kernels, for a case that is too long to be repeated.
    warm_up: Callable[[], object] | None = None


# (table, work, input) -> a function that prepares the case, which is not timed.
CASES: dict[tuple[str, str, str], Callable[[], Case]] = {}


def case(table: str, work: str, *inputs: str) -> Callable[[Callable[[str], Case]], None]:
    def register(prepare: Callable[[str], Case]) -> None:
        for name in inputs:
            CASES[table, work, name] = partial(prepare, name)

    return register


def two_cores_against_one(call):
    return Case(lambda: call(2), lambda: call(1), "n_jobs=1")


def shape_of(name: str) -> tuple[int, ...]:
    return tuple(int(size.replace(",", "")) for size in name.split(" x "))


def count_table(name: str) -> np.ndarray:
    """Published counts by name, or for "rows x parts" counts with a few factors and long tails.

    The more parts, the sparser: 3,772 of them are 94% zeros.
    """
    if " x " not in name:
        return read_table(name).to_numpy()
    (n_rows, n_parts), rng = shape_of(name), np.random.default_rng(0)
    loadings = rng.normal(size=(20, n_parts)) * (rng.random((20, n_parts)) < 0.05)
    logs = rng.normal(size=(n_rows, 20)) @ loadings + rng.normal(0, 1.5, (n_rows, n_parts))
    amounts = np.exp(logs + rng.normal(0, 2, n_parts))
    depths = rng.lognormal(np.log(1000), 0.5, n_rows).astype(int)
    return rng.multinomial(depths, amounts / amounts.sum(axis=1, keepdims=True))


def composition(name: str) -> np.ndarray:
    """A published table by name, or for "rows x parts" draws from an uneven Dirichlet."""
    if " x " not in name:
        amounts = read_table(name.lower()).to_numpy(float)
        return amounts / amounts.sum(axis=1, keepdims=True)
    (n_rows, n_parts), rng = shape_of(name), np.random.default_rng(0)
    return rng.dirichlet(rng.uniform(4, 12, n_parts), n_rows)


def responses(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Complete rows and input codes: NF-κB, or for "cells x columns x inputs" shifted normals."""
    if " x " in name:
        (n_cells, n_columns, n_inputs), rng = shape_of(name), np.random.default_rng(0)
        codes = np.arange(n_cells) % n_inputs
        means = np.outer(np.linspace(0, 1, n_inputs), rng.normal(size=n_columns))
        return means[codes] + rng.normal(size=(n_cells, n_columns)), codes
    table = read_table("nfkb_23_times" if "23" in name else "nfkb").dropna()
    codes = np.unique(table.iloc[:, 0], return_inverse=True)[1]
    return table.filter(regex=r"^(t|response_)\d").to_numpy(), codes
