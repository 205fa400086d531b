"""Standard errors, effects and measures of fit of an additive model."""

from functools import cached_property
from typing import Any

import numpy as np

from plmx.arrays import Floats
from plmx.bases.rows import QuadraticForm, SplineRows
from plmx.data.columns import Factor, Label
from plmx.design.blocks import Block, Values
from plmx.design.coordinates import Coordinates, Curve
from plmx.design.matrix import Design
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.inference.coefficients import Coefficients
from plmx.inference.fit import Fit
from plmx.linalg import quadratic_forms
from plmx.solvers.cluster_influence import ClusterInfluence

# Draws of a curve's error, from which a simultaneous band gets its width.
_DRAWS = 10_000


class AdditiveFit(Fit):
    """Predictions and effects from an estimate and a covariance in the kept coordinates.

    `noise` is the variance of a response of unit weight. A subclass says how they were found.
    """

    def __init__(
        self,
        coordinates: Coordinates,
        tally: Tally,
        estimate: Floats,
        covariance: Floats,
        noise: float,
        df: float,
        covariance_name: str,
        clusters: ClusterInfluence | None,
    ) -> None:
        self.coordinates, self.tally, self.noise = coordinates, tally, noise
        self.estimate, self.covariance = coordinates.full(estimate), coordinates.full(covariance)
        self._raw = coordinates.raw(estimate)
        layout, count = coordinates.layout, len(coordinates.names)
        # The columns were shifted, which only the constant's coefficients notice.
        shift = coordinates.map.forward(np.pad(layout.shift, (0, layout.size - len(layout.shift))))
        lines = np.eye(count) - shift[:count, None] * coordinates.constant[:count]
        kept = np.isin(np.arange(count), coordinates.kept)
        self.coefficients = Coefficients(
            tuple(coordinates.names),
            tuple(coordinates.names.values()),
            np.where(kept, self.estimate[:count] @ lines, np.nan),
            lines,
            self.covariance[:count, :count],
            df,
            covariance_name,
            clusters,
        )

    @cached_property
    def _form(self) -> QuadraticForm:
        map = self.coordinates.map
        return QuadraticForm.of(map.back(map.back(self.covariance).T))

    def _lines(self, block: Block, form: QuadraticForm | None) -> Floats:
        layout = self.coordinates.layout
        parts = [layout.rows(piece).times(self._raw, form) for piece in layout.pieces(block, False)]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def mean(self, block: Block) -> Floats:
        return self._lines(block, None)[0]

    def variances(self, block: Block) -> tuple[Floats, Floats]:
        return self.moments(block)[1:]

    def moments(self, block: Block) -> tuple[Floats, Floats, Floats]:
        mean, variance = self._lines(block, self._form)
        return mean, np.maximum(variance, 0.0, out=variance), np.broadcast_to(self.noise, len(mean))

    def chunk_rows(self, n_columns: int) -> int | None:
        return None

    def smooth_effect(
        self, smooth: int, z: list[Any], derivative: int | None
    ) -> tuple[Floats, Floats]:
        estimate, variance = np.empty((2, len(z[0])))
        for rows, curve, design in self._designs(smooth, z, derivative):
            covariance = self.covariance[curve.columns, curve.columns]
            estimate[rows] = design @ self.estimate[curve.columns]
            variance[rows] = quadratic_forms(covariance, design.T)
        return estimate, np.sqrt(np.maximum(variance, 0.0))

    def band_multiple(
        self, smooth: int, z: list[Any], derivative: int | None, level: float
    ) -> float:
        """A quantile of the largest standardised error, by simulation with a fixed seed."""
        parts = self._designs(smooth, z, derivative)
        columns = np.concatenate([np.arange(len(self.estimate))[own[1].columns] for own in parts])
        values, vectors = np.linalg.eigh(self.covariance[np.ix_(columns, columns)])
        root = vectors * np.sqrt(np.maximum(values, 0.0))
        cuts = np.cumsum([curve.size for _, curve, _ in parts])[:-1]
        errors = np.vstack(
            [own[2] @ part for own, part in zip(parts, np.split(root, cuts), strict=True)]
        )
        errors /= np.maximum(np.linalg.norm(errors, axis=1, keepdims=True), 1e-300)
        rng, df = np.random.default_rng(0), self.coefficients.df
        draws = rng.standard_normal((len(root), _DRAWS))
        if np.isfinite(df):
            draws /= np.sqrt(rng.chisquare(df, _DRAWS) / df + 1e-200)
        pieces = np.array_split(errors, -(-len(errors) // 256))
        largest = np.max([np.abs(own @ draws).max(axis=0) for own in pieces], axis=0)
        return float(np.quantile(largest, level))

    def _designs(
        self, smooth: int, z: list[Values], axis: int | None
    ) -> list[tuple[Any, Curve, Floats]]:
        """For each curve of a smooth that some points belong to: those, and its basis at them."""
        layout, spec = self.coordinates.layout, self.coordinates.bases[smooth].spec
        curves = {own.level: own for own in self.coordinates.curves if own.smooth == smooth}
        if not spec.margins:
            return [(slice(None), curves[None], self._random_design(smooth, z, axis))]
        groups: list[tuple[Any, Label]] = [(slice(None), None)]
        if isinstance(by := z[-1], Factor):
            groups = [(by.codes == code, label) for code, label in enumerate(by.labels.tolist())]
        columns, parts = layout.smooths[smooth], []
        for rows, label in groups:
            points = [np.asarray(own)[rows] for own in z[: len(spec.slots)]]
            own = SplineRows.of_smooth(
                columns.basis_rows(points, 1, axis), columns.width, len(points[0])
            )
            map = curves[label].map
            assert map is not None
            parts.append((rows, curves[label], own.mapped(map, first=1)))
        return parts

    def _random_design(self, smooth: int, z: list[Values], axis: int | None) -> Floats:
        layout, spec = self.coordinates.layout, self.coordinates.bases[smooth].spec
        if axis is not None:
            raise PlmxError(f"{spec.label} is a random effect, and has no derivative.")
        term = layout.random_term(smooth)
        block = Block(len(z[0]), dict(zip(spec.slots, z, strict=True)), self.tally)
        keys = [key for key in layout.positions if key[0] == term]
        return Design.of(block, layout.plan, [term]).expanded(keys).T

    def basis_notes(self) -> list[str]:
        """A sentence for each smooth whose variable has too few values for its basis."""
        notes = []
        for smooth in self.coordinates.bases:
            for spec, sites, room in zip(
                smooth.spec.margins, smooth.sites, smooth.rooms, strict=True
            ):
                count = len(sites[0].distinct)
                if len(sites) > 1 or spec.knots is not None or count >= min(spec.size or 10, room):
                    continue
                (name,) = self.coordinates.layout.plan.labels(spec.slots)
                outcome = {1: "it adds nothing", 2: "it is linear"}.get(
                    count, "its basis is smaller"
                )
                if count <= 3 or spec.kind != "ps":
                    values = f"{count} distinct value{'s' * (count > 1)}"
                    notes.append(f"In {smooth.spec.label}, {name} has {values}, so {outcome}.")
        return notes
