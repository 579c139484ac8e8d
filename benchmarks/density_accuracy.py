"""How well the max-ent density matches its data, and how exact its normalising constant is."""

import warnings

import numpy as np

from benchmarks.common import read_table, write_table
from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.exceptions import PoorFitWarning
from tests.density import references

N_MODELS = 12


def moment_rows():
    names = "metabric", "lotka_volterra_4.0", "haber", "glass", "gemas", "amgut"
    tables = {name: read_table(name).to_numpy(float) for name in names}
    tables["Dirichlet(1.5)"] = np.random.default_rng(0).dirichlet(np.full(50, 1.5), 500)
    for name, amounts in tables.items():
        shares = amounts / amounts.sum(axis=1, keepdims=True)
        models = CompositionalMaxEnt(method="pseudolikelihood"), CompositionalMaxEnt(power=1)
        theirs, ours = (
            model.fit(shares).sample(size, random_state=0)
            for model, size in zip(models, (500, 20_000), strict=True)
        )
        errors = [
            np.abs((x.mean(0) - shares.mean(0)) / shares.std(0)).max() for x in (theirs, ours)
        ]
        spreads = ours.std(axis=0) / shares.std(axis=0)
        yield (
            name,
            " x ".join(map(str, shares.shape)),
            f"{errors[0]:.2f}" if errors[0] < 10 else f"{errors[0]:.0f}",
            models[1].method_,
            f"{errors[1]:.2f}",
            f"{spreads.min():.2f} to {spreads.max():.2f}",
        )


def zero_rows():
    for name in "amgut", "oaks", "mite":
        counts = read_table(name).to_numpy()
        depths = np.tile(counts.sum(axis=1), 10)
        models = CompositionalMaxEnt(), LogitNormalCompositional()
        tables = counts, *(each.fit(counts).sample(depth=depths, random_state=0) for each in models)
        yield name, *(f"{np.mean(table == 0):.1%}" for table in tables)


def partition_error(n_parts, sign, rng):
    """Of one random model: concave for a sign of -1, many-peaked for 1, and linear for 0."""
    if n_parts <= 4:
        K = np.triu(10 ** rng.uniform(0.5, 2) * rng.normal(-sign, 0.15, (n_parts,) * 2), 1)
        h, K = np.append(rng.normal(0, 2, n_parts - 1), 0), (K + K.T) * abs(sign)
        truth = references.by_quadrature(h, K, 80)[0]
    else:
        square = sign * n_parts * rng.uniform(1, 4) * rng.uniform(0.8, 1.2, n_parts)
        linear = rng.normal(0, 2, n_parts) - np.maximum(square, 0)
        h, K, constant = references.separable(linear, square)
        truth = references.separable_log_partition(linear, square) - constant
    return abs(CompositionalMaxEnt.from_parameters(h, K).log_partition_ - truth)


def partition_rows():
    rng = np.random.default_rng(0)
    for n_parts in 2, 3, 4, 8, 20:
        errors = [[partition_error(n_parts, s, rng) for _ in range(N_MODELS)] for s in (-1, 0, 1)]
        yield n_parts, *(f"{worst:.4f}" for worst in np.max(errors, axis=1))


if __name__ == "__main__":
    warnings.simplefilter("ignore", PoorFitWarning)
    write_table(
        "density_moments",
        [
            "table",
            "size",
            "pseudolikelihood: mean error",
            "`power=1`: method",
            "mean error",
            "SD ratio",
        ],
        list(moment_rows()),
        "The worst part's error in the mean, in SDs of the data, and the range of the model's SD "
        "over the data's. From 20,000 draws at `power=1` and 500 of the pseudolikelihood, whose "
        "errors below 0.15 are sampling noise.",
    )
    write_table(
        "density_zeros",
        ["table", "data", "max-ent", "logit-normal"],
        list(zero_rows()),
        "The share of zeros in real counts, and in counts that each default model simulates at "
        "the same depths.",
    )
    write_table(
        "density_partition",
        ["parts", "concave", "flat", "many-peaked"],
        list(partition_rows()),
        f"The largest error of `log_partition_`, in nats, over {N_MODELS} random models. The truth "
        "is by quadrature up to four parts, and beyond that by convolution on separable models.",
    )
