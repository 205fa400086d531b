"""Markdown tables of the replicates' means, with Monte Carlo errors, and with misses in bold."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.timing import print_table

COVERAGE, BAND, SIZE = (0.93, 0.97), (0.90, 1.0), (0.0, 0.07)
ANY = (-np.inf, np.inf)
# An error this small tells a coverage of 0.93 from one of 0.95.
SLOPES_ERROR = 0.006


@dataclass(frozen=True)
class Figure:
    value: float
    error: float
    target: tuple[float, float] = ANY
    digits: int = 3
    wanted_error: float = np.inf

    @classmethod
    def mean(cls, values, target=ANY, digits=3):
        """Intervals from one fit are not independent, so the error is that of the fits' means."""
        means = np.reshape(values, (len(values), -1)).mean(axis=1)
        return cls(means.mean(), means.std(ddof=1) / np.sqrt(len(means)), target, digits)

    @property
    def misses(self):
        return not self.target[0] <= round(float(self.value), self.digits) <= self.target[1]

    @property
    def is_in_doubt(self):
        """Whether it is too rough, or near a limit. Passes and misses get the same doubt."""
        gap = min(abs(self.value - end) if 0 < end < 1 else np.inf for end in self.target)
        return round(self.error, 3) > self.wanted_error or gap < 1.5 * self.error

    def text(self, judged):
        """The error is in units of the last digit."""
        if abs(self.value) >= 1e4:
            return f"{self.value:.0e}"
        text = f"{self.value:.{self.digits}f} ({self.error * 10**self.digits:.0f})"
        return f"**{text}**" if judged and self.misses else text


def bias(errors):
    """That of the most biased slope, in its own standard deviations."""
    shares = errors.mean(axis=0) / errors.std(axis=0, ddof=1)
    return Figure(shares[np.abs(shares).argmax()], len(errors) ** -0.5, digits=2)


def lowest(covered):
    """The least of several is low by chance, so it is allowed two errors below the target."""
    own = Figure.mean(covered[:, covered.mean(axis=0).argmin()])
    return Figure(own.value, own.error, (COVERAGE[0] - 2 * own.error, 1.0))


def significant(values):
    return Figure.mean(values, digits=max(2 - int(np.floor(np.log10(values.mean()))), 0))


COLUMNS = [
    ("Bias", "errors", bias),
    ("n GMSE", "gmse", significant),
    (
        "Slopes",
        "slopes",
        lambda own: replace(Figure.mean(own, COVERAGE), wanted_error=SLOPES_ERROR),
    ),
    ("Lowest", "slopes", lowest),
    ("Curve", "curve", lambda own: Figure.mean(own, BAND)),
    ("Mean", "mean", lambda own: Figure.mean(own, BAND)),
    ("RMSE", "rmse", significant),
    ("New", "new", lambda own: Figure.mean(own, COVERAGE)),
    # An interval for a response with ties holds its ends, and so more than its level.
    ("New", "new_count", lambda own: Figure.mean(own, (COVERAGE[0], 1.0))),
    ("Wald test", "wald_test", lambda own: Figure.mean(own, SIZE)),
    ("Smooth test", "smooth_test", lambda own: Figure.mean(own, SIZE)),
    ("Above the mode", "level", Figure.mean),
]


def figures(replicates):
    few = len(replicates) < 100 and len(replicates[0].get("errors", ())) > 4
    return {
        heading: summarise(np.array([own[name] for own in replicates if name in own], float))
        for heading, name, summarise in COLUMNS
        # Many slopes in a few samples show only how they cover together.
        if name in replicates[0] and not (few and heading in ("Bias", "Lowest", "Wald test"))
    }


def samples(replicates):
    """Their number, and after a slash that of the smooth test if it differs."""
    n_fits = sum(bool(own.keys() - {"smooth_test"}) for own in replicates)
    n_tests = sum("smooth_test" in own for own in replicates)
    return f"{n_fits:,}" + f" / {n_tests:,}" * (n_tests not in (0, n_fits))


def report(table, results):
    """Print a table from each cell's replicates, and count its misses."""
    found = [figures(own) for own in results]
    headings = [
        own for own in dict.fromkeys(own[0] for own in COLUMNS) if any(own in f for f in found)
    ]
    rows, n_misses = [], 0
    for cell, replicates, own in zip(table.cells, results, found, strict=True):
        texts = [own[name].text(cell.judged) if name in own else "" for name in headings]
        rows.append([cell.design, f"{cell.n_rows:,}", cell.label, samples(replicates), *texts])
        n_misses += cell.judged * sum(figure.misses for figure in own.values())
    print(f"\n### {table.title}")
    print_table(["Design", "Rows", "Fit", "Samples", *headings], rows)
    return n_misses
