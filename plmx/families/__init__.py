"""The distributions of a response, and their links."""

from numbers import Real
from typing import Any

import numpy as np

from plmx.errors import PlmxError, check_choice, suggestion
from plmx.families.continuous import Gamma, Gaussian, Tweedie
from plmx.families.discrete import Binomial, NegativeBinomial, Poisson, QuasiPoisson
from plmx.families.family import Family
from plmx.families.links import LINKS

FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "quasipoisson": QuasiPoisson,
    "gamma": Gamma,
    "negative_binomial": NegativeBinomial,
    "tweedie": Tweedie,
}
_IN_MGCV = {"nb": "negative_binomial", "negbin": "negative_binomial", "tw": "tweedie"}


def make_family(name: Any, link: Any = None, theta: Any = None, power: Any = None) -> Family:
    """The family that these arguments describe, once they are checked."""
    if isinstance(name, str) and name in _IN_MGCV:
        raise PlmxError(f"family={name!r} is not valid. Did you mean {_IN_MGCV[name]!r}?")
    check_choice("family", name, FAMILIES)
    kind = FAMILIES[name]
    if link is not None and (not isinstance(link, str) or link not in kind.links):
        raise PlmxError(f"family={name!r} has no link {link!r}. {suggestion(link, kind.links)}")
    for argument, value, owner in (
        ("theta", theta, "negative_binomial"),
        ("power", power, "tweedie"),
    ):
        if value is not None and name != owner:
            raise PlmxError(f"{argument}= goes with family={owner!r}, not with {name!r}.")
    own = LINKS[link or kind.links[0]]
    if kind is NegativeBinomial:
        if theta is not None and not (isinstance(theta, Real) and 0 < float(theta) < np.inf):
            raise PlmxError(
                f"theta must be a positive number, or None to estimate it, not {theta!r}."
            )
        return NegativeBinomial(own, 1.0 if theta is None else float(theta), theta is None)
    if kind is Tweedie:
        if power is not None and not (isinstance(power, Real) and 1 < float(power) < 2):
            raise PlmxError(f"power must lie between 1 and 2, not {power!r}.")
        return Tweedie(own, 1.5 if power is None else float(power))
    return kind(own)
