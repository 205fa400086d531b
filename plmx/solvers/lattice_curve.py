"""m(z) from kernel sums that blocks added at fixed points, each with its own bandwidth."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt, map_coordinates

from plmx.arrays import Axes, Floats
from plmx.errors import ResolutionError
from plmx.solvers.curve import REACH, Curve, Estimate, local_noise
from plmx.solvers.gauss_sums import gauss_sums
from plmx.solvers.local_fit import LocalSums, local_sums, powers_of_distance, solve_local
from plmx.summaries.gram import Gram
from plmx.summaries.lattice import MAX_AXES, Lattice, LatticeSums
from plmx.summaries.nodes import Points
from plmx.summaries.samples import RowSample


def _units(h: Floats) -> Floats:
    """h^a for each power a of the distance."""
    return np.prod(h ** np.array(powers_of_distance(len(h), 2)), axis=1)[:, None]


def lattice_block(
    sample: RowSample, h: Floats, scores: Floats, earlier: LatticeSums | None, n_threads: int
) -> LatticeSums | None:
    """One block's sums of K_h (z_i - z)^a, with K_h = K / prod(h). None for too many axes.

    `scores` is (w e)^2 at the sample's nodes.
    """
    if len(h) > MAX_AXES:
        return None
    nodes, margin = sample.nodes(h), REACH * sample.scale(h)
    lattice = Lattice(nodes.z.min(axis=1) - margin, nodes.z.max(axis=1) + margin)
    if earlier is not None:
        lattice = lattice.union(earlier.lattice)
    points = Points(lattice.points(), nodes.floor, False)
    sums = local_sums(nodes, nodes.values, points, h, 1, True, n_threads)
    units = _units(h) / np.prod(h)
    moments = np.array(sums.moments) * units
    totals = np.stack(sums.totals, axis=1) * units[: 1 + len(h)]
    totals += sample.shift[:, None, None] * moments[: 1 + len(h)]
    counted = np.array([np.ones(len(scores)), nodes.mass, scores])
    plain = gauss_sums(nodes.z, counted, points.z, h, [((0,) * len(h), 3)], n_threads)[0]
    shared = np.vstack([plain, moments, np.array(sums.squares) * units / np.prod(h)])
    return LatticeSums(lattice, sample.keys, totals, shared)


@dataclass(frozen=True)
class LatticeCurve(Curve):
    """Solves at the lattice's points and interpolates. `bandwidth` is a typical block's."""

    sums: LatticeSums | None
    gram: Gram
    bandwidth: Floats
    degree: int
    labels: list[str]
    noise: float | None

    def combined(self, z: Axes, contrast: Floats) -> Floats:
        table = contrast[None] @ self._table(None).fitted
        return self._interpolate(table, z)[0][0]

    def estimate(self, z: Axes, derivative: int | None = None) -> Estimate:
        lines, beyond = self._interpolate(self._table(derivative).lines(), z)
        estimate = Estimate.from_lines(lines)
        np.multiply(estimate.sd, np.hypot(1.0, beyond), out=estimate.sd)
        return estimate

    def _checked_sums(self) -> LatticeSums:
        if self.sums is None:
            raise ResolutionError(
                f'method="blockwise" gives a curve in at most {MAX_AXES} variables. Use "exact".'
            )
        coarse = self.sums.lattice.spacing > 2 * self.bandwidth
        if coarse.any():
            label = self.labels[coarse.argmax()]
            raise ResolutionError(
                f"The points at which the curve is kept lie too far apart along {label!r} for its "
                f"bandwidth. If {label!r} has long tails, smooth asinh({label}) or log({label}). "
                'Otherwise use method="pooled" or "exact". The coefficients are not affected.'
            )
        return self.sums

    def _table(self, derivative: int | None) -> Estimate:
        """The fit at every point. One out of reach of the rows takes the nearest that is not."""
        sums, h = self._checked_sums(), self.bandwidth
        shape = tuple(map(len, sums.lattice.axes()))
        count = sums.shared[0].reshape(shape)
        empty = count < min(np.exp(-(REACH**2) / 2), count.max())
        beyond, nearest = distance_transform_edt(
            empty, sums.lattice.spacing / h, return_indices=True
        )
        nearest = np.ravel_multi_index(nearest, shape).ravel()
        (_, mass, scores), rest = np.split(sums.shared[:, nearest], [3])
        moments, squares = (list(own / _units(h)) for own in np.split(rest, 2))
        totals = list((sums.totals[..., nearest] / _units(h)[: 1 + len(h)]).swapaxes(0, 1))
        floor = 1e-4 * np.minimum(h, (sums.lattice.high - sums.lattice.low) / 8)[:, None] ** 2
        local = solve_local(LocalSums(moments, totals, squares), floor, h, self.degree, derivative)
        assert local.variance is not None
        noise = np.full_like(mass, np.nan)
        if self.noise is not None:
            noise = local_noise(scores, mass, self.noise, self.gram.mass / self.gram.n_rows)
        density = local.mass / (self.gram.mass * (2 * np.pi) ** (len(h) / 2))
        sd = np.sqrt(local.variance * (1 + beyond.ravel() ** 2))
        return Estimate(local.fitted, local.leverage / np.prod(h), density, sd, noise)

    def _interpolate(self, table: Floats, z: Axes) -> tuple[Floats, Floats]:
        """The table's lines at z, and how many bandwidths each z lies outside the lattice."""
        lattice = self._checked_sums().lattice
        axes, spacing = lattice.axes(), lattice.spacing[:, None]
        shape = np.array([len(axis) for axis in axes])
        position = (np.array(z) - [axis[:1] for axis in axes]) / spacing
        inside = np.clip(position, 0, shape[:, None] - 1)
        lines = [
            map_coordinates(line.reshape(shape), inside, order=1, mode="nearest") for line in table
        ]
        beyond = np.linalg.norm((position - inside) * spacing / self.bandwidth[:, None], axis=0)
        return np.array(lines), beyond
