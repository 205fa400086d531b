"""Residuals that are standard normal under the model, even for counts and binary responses.

See Dunn and Smyth (1996), Randomized quantile residuals, JCGS 5.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from plmx.arrays import Floats
from plmx.families.continuous import Gamma
from plmx.families.discrete import Binomial, Poisson
from plmx.families.family import Family

_LEAST_TAIL = 1e-300


def quantile_residuals(
    family: Family, y: Floats, mean: Floats, weights: Floats | None, scale: float
) -> Floats | None:
    """The normal score of each response's place in its distribution, or None if it has none.

    A count takes a place at random within its step. The seed is fixed.
    """
    from scipy.stats import binom, gamma, nbinom, poisson

    precision = np.ones(len(y)) if weights is None else weights
    mean = np.maximum(mean, _LEAST_TAIL)
    if isinstance(family, Gamma):
        law = gamma(precision / scale, scale=mean * scale / precision)
        return _scores(law.cdf(y), law.sf(y))
    if isinstance(family, Binomial):
        # Weights on rows of 0 and 1 alone count copies, and not trials.
        trials = precision if (y % 1).any() else np.ones(len(y))
        whole = _is_whole(trials) and _is_whole(y * trials)
        return _randomised(binom(np.round(trials), mean), np.round(y * trials)) if whole else None
    if not (isinstance(family, Poisson) and _is_whole(y)):
        return None
    # A quasi-Poisson count is taken for a negative binomial of the same variance.
    ratio = family.variance(mean) / mean * (1.0 if family.counts else scale / precision)
    if (ratio < 1 - 1e-9).any():
        return None
    excess = np.maximum(ratio - 1, 1e-8)
    law = poisson(mean) if excess.max() <= 1e-8 else nbinom(mean / excess, 1 / (1 + excess))
    return _randomised(law, np.round(y))


def _is_whole(values: Floats) -> bool:
    return np.allclose(values, np.round(values), rtol=0, atol=1e-6)


def _randomised(law: Any, counts: Floats) -> Floats:
    step, share = law.pmf(counts), np.random.default_rng(0).random(len(counts))
    return _scores(law.cdf(counts - 1) + share * step, law.sf(counts) + (1 - share) * step)


def _scores(below: Floats, above: Floats) -> Floats:
    """Each is taken from its nearer tail, which keeps its digits."""
    nearer = np.maximum(np.minimum(below, above), _LEAST_TAIL)
    return np.copysign(ndtri(nearer), below - above)
