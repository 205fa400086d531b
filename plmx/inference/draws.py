"""Draws from a posterior, and how many independent ones they are worth."""

import numpy as np
import pandas as pd

from plmx.arrays import Floats


class Draws(dict[str, Floats]):
    """Arrays of shape (chain, draw) by name, or (chain, draw, point) for the surface.

    This is the layout of a group in `arviz.from_dict`.
    """

    def effective_sizes(self) -> pd.Series:
        """Each entry's effective sample size. The surface has the least of its points'."""
        sizes = {name: float(effective_size(own).min()) for name, own in self.items()}
        return pd.Series(sizes, name="effective_size")


def effective_size(draws: Floats) -> Floats:
    """Geyer's (1992) initial monotone sequence estimate, for each entry of the last axis.

    Correlations are taken about the mean of all chains, so chains that disagree count for little.
    """
    draws = draws.reshape(*draws.shape[:2], -1)
    n_chains, n_draws, _ = draws.shape
    spectrum = np.fft.rfft(draws - draws.mean(axis=(0, 1)), 2 * n_draws, axis=1)
    covariances = np.fft.irfft((np.abs(spectrum) ** 2).sum(axis=0), axis=0)[: n_draws + n_draws % 2]
    pairs = (covariances[::2] + covariances[1::2]) / np.where(covariances[0] > 0, covariances[0], 1)
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0.0)).sum(axis=0) - 1
    return n_chains * n_draws / np.maximum(time, 1.0)
