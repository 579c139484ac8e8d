"""The parts of the two densities' docstrings that are the same."""

SHARED_DOCS = {
    "penalty": """alpha : float or "auto", default="auto"
        Strength of the penalty on the network. Under a ridge, "auto" aims at the best prediction.
        Under a lasso it selects edges: about one pair is listed by chance if none is linked. With
        three parts or fewer there are no couplings to penalise.
    l1_ratio : float, default=0.0
        Share of the penalty that is a lasso. Above 0, weak couplings are exactly zero.""",
    "table": """counts : "auto" or bool, default="auto"
        Whether the table holds counts, whose noise depends on each row's total. "auto" says yes
        for whole numbers that vary at least as much as counting would make them, unless
        ``detection_limit`` is given.
    detection_limit : "auto", float, array-like or mapping, default="auto"
        The amount below which a part is recorded as 0, in the table's own unit: one for all
        parts, one for each, or a dict or Series by label. Other parts get an automatic limit,
        which is estimated from their lowest values. A mapping that names every part of X may name
        more, so that a filter can come first.
    nan_policy : {"raise", "missing"}, default="raise"
        With "missing", NaN marks an amount that is not known, and the rest of its row is used.
    covariates : label, position or list of those, optional
        Columns of X that describe the samples and are not parts. They may be numbers, categories,
        booleans or text. The network is then what remains after their effects.
    blocks : array-like of shape (n_parts,) or mapping, optional
        A label for each part. Parts with different labels were measured separately, such as
        bacteria and fungi in two libraries, so only ratios within a block are used.""",
    "solver": """tol : float, default=1e-6
        Tolerance of the solvers, in standard units.
    max_iter : int, default=1000
        Most iterations of each solver.
    n_jobs : int, optional
        Cores to use on large tables. The result does not depend on it.
    verbose : int, default=0
        Above 0, show progress (needs tqdm).""",
    "attributes": """partial_correlations_ : ndarray of shape (n_parts, n_parts)
        The network: the correlation of two parts' amounts given all the others, from -1 to 1.
        The diagonal is 0.
    couplings_ : ndarray of shape (n_parts, n_parts)
        The same network before it is scaled into that range: minus the precision matrix of the
        standardised amounts, with a zero diagonal.
    coef_ : ndarray of shape (n_terms, n_parts)
        The change in each part's natural logarithm for one unit of each term of the covariates,
        relative to the typical part of its block.
    covariate_names_ : ndarray of shape (n_terms,)
        The terms: a numeric covariate, or a category that is compared with the first one.
    mean_ : ndarray of shape (n_parts,)
        Mean share of each part in the data, within its block.
    counts_ : bool
        Whether the table was taken as counts.
    alpha_ : float
        The penalty used.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only for a table whose column labels are all text.""",
}
