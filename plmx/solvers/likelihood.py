"""A family with the rows that it is fitted to, and the fit of a constant to them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from plmx.design.blocks import Block
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.families.family import Family, ResponseSums, total
from plmx.passes.local import Rows, total_over
from plmx.solvers.working import Response, Sums


@dataclass(frozen=True, eq=False)
class Likelihood:
    """`level` is the linear predictor that gives the mean response."""

    rows: Rows
    tally: Tally
    response: Response
    sums: ResponseSums
    level: float

    @classmethod
    def of(cls, rows: Rows, family: Family, plan: Plan, tally: Tally) -> "Likelihood":
        response = Response.of(plan, tally)
        sums = total_over(rows, partial(response.sums, family))
        low = 0.0 if family.link.name == "log" else family.bounds[0]
        if not (low < sums.average < family.bounds[1] and (sums.average or family.is_linear)):
            raise PlmxError(
                f"{plan.variables[0].label!r} has a mean of {sums.average:g}, which the "
                f"{family.title} family cannot fit with the {family.link.name} link."
            )
        return cls(rows, tally, response, sums, float(family.link.of(np.array(sums.average))))

    def null_deviance(self, family: Family) -> float:
        """The deviance of the best constant with the offsets, or NaN if none is found."""
        offsets, by_log = list(self.response.offsets), family.link.name == "log"
        level = self.level - by_log * self.tally.ranges[:, offsets].sum() / 2
        best, step = np.inf, 0.0
        for _ in range(100):
            trial = partial(_constant_sums, family, self.response, level + step)
            deviance, score, information = total_over(self.rows, trial).values
            if not deviance <= best:
                if not step:
                    break
                step /= 2
            elif score**2 <= 1e-7 * information * deviance:
                return deviance - (score**2 / information if score else 0.0)
            else:
                level, best, step = level + step, deviance, score / information
                step = float(np.clip(step, -5, 5)) if by_log else step
        return np.nan


def _constant_sums(family: Family, response: Response, level: float, block: Block) -> Sums:
    """The deviance of a constant plus any offsets, and with offsets its score and information."""
    values = np.zeros(3)
    with np.errstate(all="ignore"):
        for piece in block.pieces(1 << 15):
            y, predictor = response.values(piece), response.with_offsets(piece, np.array([level]))
            mean = family.link.mean(predictor)
            values[0] += total(family.deviances(y, mean), piece.weights)
            if response.offsets:
                score, weights, _ = family.derivatives(y, predictor, mean, False, False)
                values[1:] += total(score, piece.weights), total(weights, piece.weights)
    return Sums(values)
