"""Cases for tables of counts, and for the networks that are built on them."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks import baselines, rivals, studies
from benchmarks.speed.case import Case, case, count_table, two_cores_against_one
from skcompo import (
    CompositionalMaxEnt,
    DensityImputer,
    LogitNormalCompositional,
    covariate_effects,
    network,
)
from skcompo._density.fitting.lasso import solve_lasso

LARGE = "1,313 x 3,772"
# R times itself, so that starting it and reading the matrix do not count.
GLASSO = """
arguments <- commandArgs(TRUE); size <- as.integer(arguments[2])
R <- matrix(readBin(arguments[1], "double", size^2), size)
solve <- function() glasso::glasso(R, as.numeric(arguments[3]), penalize.diagonal = FALSE)$wi
P <- solve(); n <- if (size < 500) 30 else 1
seconds <- min(replicate(3, system.time(for (k in 1:n) solve())[["elapsed"]])) / n
writeBin(c(seconds, P), arguments[4])
"""


def warm_up():
    counts = count_table("100 x 30")
    CompositionalMaxEnt(l1_ratio=1).fit(counts).score(counts)


for density, label in (LogitNormalCompositional, "logit-normal"), (CompositionalMaxEnt, "max-ent"):

    @case("rivals", f"{label} network of counts", "amgut")
    def _(name, density=density):
        X = count_table(name)
        return Case(lambda: density(l1_ratio=1).fit(X), lambda: rivals.pln_fit(X, 3), "pyPLNmodels")


def lasso_case(name):
    """Our solver and R's get the same correlations and penalty. R keeps its default tolerance."""
    correlation = np.corrcoef(rivals.log_ratios(count_table(name)).T)
    size, penalty, folder = len(correlation), 0.15, tempfile.TemporaryDirectory()
    penalties, order = np.full((size, size), penalty), np.arange(size)

    @baselines.one_thread
    def ours():
        return solve_lasso(correlation, penalties, order, None, 1e-4, 1000).precision

    def theirs():
        given, found = Path(folder.name, "given"), Path(folder.name, "found")
        correlation.tofile(given)
        subprocess.run(["Rscript", "-e", GLASSO, given, str(size), str(penalty), found], check=True)
        numbers = np.fromfile(found)
        return SimpleNamespace(seconds=numbers[0], precision=numbers[1:].reshape(size, size))

    def objective(precision):
        lasso = penalty * (np.abs(precision).sum() - np.trace(precision))
        return np.vdot(correlation, precision) - np.linalg.slogdet(precision)[1] + lasso

    def agreement(own, other):
        return f"objectives {objective(own):.5f} and {objective(other.precision):.5f}"

    return Case(ours, theirs, "R's glasso", agreement)


if shutil.which("Rscript"):
    case("rivals", "one graphical lasso", "amgut", "1,000 x 1,000")(lasso_case)


@case("cores", "max-ent network of counts", "amgut", "5,000 x 200")
def _(name):
    X = count_table(name)
    return two_cores_against_one(lambda n: CompositionalMaxEnt(l1_ratio=1, n_jobs=n).fit(X))


@case("cores", "`stability`, with its defaults", "amgut")
def _(name):
    X, model = count_table(name), CompositionalMaxEnt(l1_ratio=1)
    return two_cores_against_one(lambda n: network.stability(model, X, n_jobs=n))


@case(
    "calls",
    "max-ent network of counts",
    *("mite", "500 x 100", "5,000 x 100", "50,000 x 100", "500 x 1,000", LARGE),
)
def _(name):
    X = count_table(name)
    return Case(lambda: CompositionalMaxEnt(l1_ratio=1).fit(X), warm_up=warm_up)


@case("calls", "default max-ent fit to counts, and 300 scores", "amgut", "500 x 1,000", LARGE)
def _(name):
    X = count_table(name)
    return Case(lambda: CompositionalMaxEnt().fit(X).score(X[:300]), warm_up=warm_up)


@case("calls", "`compare`, with its defaults", "amgut", "5,000 x 100")
def _(name):
    X, model = count_table(name), CompositionalMaxEnt(l1_ratio=1)
    return Case(lambda: network.compare(model, X, np.arange(len(X)) % 2))


@case("calls", "`covariate_effects`, 60 parts", "40 subjects", "400 subjects", "4,000 subjects")
def _(name):
    study = studies.confounded(0, 5 * int(name.split()[0].replace(",", "")), visits=5)
    model = CompositionalMaxEnt(**study.settings)
    return Case(lambda: covariate_effects(model, study.table, groups=study.groups))


@case("calls", "`DensityImputer` fit and transform", "amgut", "5,000 x 100")
def _(name):
    X = count_table(name)
    return Case(lambda: DensityImputer().fit_transform(X))
