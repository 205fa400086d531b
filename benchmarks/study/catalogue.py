"""Every table of the study, with its cells."""

from dataclasses import replace

from benchmarks.study import published
from benchmarks.study.cells import Cell, Table, fitted
from benchmarks.study.designs import INDEPENDENT, RESPONSES, ROBUST, Design, known_curve
from plmx import GAM, BayesianPLM, IncrementalOLS, ModalPLM, OnlinePLM, SubsampledGAM
from plmx.datasets import MODAL_ERRORS

# The further rounds of samples that a cell may take. Fewer go to the slower estimators.
ROUNDS = {
    "incremental_ols": 6,
    "online_plm": 6,
    "gam": 6,
    "modal_plm": 4,
    "subsampled_gam": 4,
    "bayesian_plm": 2,
}


def common(estimator, n_replicates, designs=INDEPENDENT + ROBUST):
    for name, design, sizes in designs:
        label, measure = design.errors.get("cov_type", ""), fitted(estimator, **design.errors)
        for n_rows in sizes:
            yield Cell(name, n_rows, label, n_replicates, design, measure)


def incremental_ols():
    for cell in common(IncrementalOLS, 1000):
        yield "Common designs", replace(cell, draw=known_curve(cell.draw))
    for n_rows in (100, 10_000):
        measure = fitted(IncrementalOLS)
        yield (
            "Published design",
            Cell("normal", n_rows, "", 1000, published.normal_covariates, measure),
        )


def online_plm():
    for cell in common(OnlinePLM, 400):
        yield "Common designs", cell
    blockwise = fitted(published.InBlocks, method="blockwise", bandwidth="cv")
    for number, n_rows in (1, 500), (2, 500), (3, 2000), (2, 10_000), (2, 1_000_000):
        draw = published.kernel_case(number)
        cell = Cell(f"case-{number}", n_rows, "default", 400, draw, fitted(OnlinePLM))
        yield "Published designs", cell
        count = {500: 200, 2000: 40, 10_000: 60, 1_000_000: 2}[n_rows]
        yield "Published designs", beside(cell, "published", blockwise, count)


def gam():
    for cell in common(GAM, 400):
        yield "Common designs", cell
    for family in RESPONSES:
        design = Design(dependent=True, family=family)
        measure = fitted(GAM, family=family, link="log" if family == "gamma" else None)
        for n_rows in (300, 3000):
            yield "Families", Cell(family.replace("_", "-"), n_rows, "", 400, design, measure)
    small = fitted(GAM, 'y ~ s(z, bs="cr", k=10)')
    for n_rows, count in (200, 200), (2000, 200), (100_000, 50):
        cell = Cell("bumps", n_rows, "default", count, published.bumpy_curve, fitted(GAM))
        yield "A bumpy curve", cell
        yield "A bumpy curve", beside(cell, "`k=10`", small)


def modal_plm():
    for cell in common(ModalPLM, 340):
        yield "Common designs", cell
    others = {
        "published": fitted(ModalPLM, **published.MODAL),
        "`lmrob`": published.lmrob,
        "least squares": published.least_squares,
    }
    for errors in MODAL_ERRORS[:-1]:
        cell = Cell(errors, 500, "default", 400, published.modal_errors(errors), fitted(ModalPLM))
        yield "Published designs", cell
        for label, measure in others.items():
            yield "Published designs", beside(cell, label, measure, 100)
    for n_rows in (500, 5000, 50_000):
        for rule in ("efficient", "mode"):
            draw, measure = published.modal_errors("gamma"), published.mode_level(rule)
            yield "The mode", Cell("gamma", n_rows, f'`"{rule}"`', 20, draw, measure)


def subsampled_gam():
    def uncentred(design):
        """The curve's centre depends on which rows were chosen."""
        return lambda n_rows, rng: replace(design(n_rows, rng), curve=None)

    title = "500 rows by each method"
    for family in ("gaussian", "poisson", "binomial"):
        draw = uncentred(Design(dependent=True, family=family))
        for method in ("orthogonal", "variance", "uniform", "leverage", "matched"):
            measure = fitted(SubsampledGAM, n_rows=500, method=method, family=family)
            yield title, Cell(family, 5000, method, 340, draw, measure)
    for name, design, sizes in ROBUST:
        if 5000 in sizes:
            label = f"orthogonal, {design.errors['cov_type']}"
            measure = fitted(SubsampledGAM, n_rows=500, **design.errors)
            yield title, Cell(name, 5000, label, 340, uncentred(design), measure)
    rule = fitted(SubsampledGAM, n_rows=300, **published.SUBSAMPLED)
    rule = published.rewritten(rule, ")", ', bs="trunc")')
    for number in (2, 3):
        draw = published.with_idle_slopes(published.additive(number), 3)
        cell = Cell(
            f"model-{number}", 5000, "default", 300, draw, fitted(SubsampledGAM, n_rows=300)
        )
        yield "300 rows of the published designs", cell
        yield "300 rows of the published designs", beside(cell, "published", rule, 100)


def bayesian_plm():
    default = fitted(BayesianPLM)
    for cell in common(BayesianPLM, 300, INDEPENDENT):
        yield "Common designs", cell
    others = {
        "published": fitted(BayesianPLM, **published.BAYESIAN),
        '`"gp"`': fitted(BayesianPLM, method="gp", kernel="gaussian"),
    }
    for shape in ("smooth", "wiggly"):
        for n_rows in (200, 500):
            cell = Cell(shape, n_rows, "default", 500, published.surface(shape), default)
            yield "Published design", cell
        for label, measure in others.items():
            yield "Published design", beside(cell, label, measure, 50)
        draw = published.with_idle_slopes(published.surface(shape), 18)
        yield "Published design", Cell(shape, 5000, "default, 20 slopes", 50, draw, default)
    for shape, n_rows in ("smooth", 500), ("smooth", 5000), ("wiggly", 500):
        draw = published.surface(shape, confounded=True)
        yield "Harder surfaces", Cell(f"{shape}-dependent", n_rows, "", 500, draw, default)
    hard = {"kinked": published.surface("kinked")} | published.HARD_SURFACES
    for name, n_rows, count in [
        ("kinked", 500, 50),
        ("kinked", 2000, 20),
        ("steep", 2000, 50),
        ("peaked", 2000, 50),
        ("ripple", 500, 50),
        ("ripple", 2000, 50),
        ("ripple-2d", 2000, 20),
        ("long-tailed", 500, 50),
    ]:
        draw = published.with_idle_slopes(hard[name], 1000 // count - 2)
        cell = Cell(name, n_rows, f"{1000 // count} slopes", count, draw, default)
        yield "Harder surfaces", cell
    logged = published.rewritten(default, "s(u1, u2)", "s(log(u1), log(u2))")
    yield "Harder surfaces", beside(cell, "20 slopes, logs", logged)


def beside(cell, label, measure, n_replicates=None):
    """Another method on the same rows, which has no targets to meet."""
    count = n_replicates or cell.n_replicates
    return replace(cell, label=label, measure=measure, n_replicates=count, judged=False)


def tables():
    found = {}
    for cells in (incremental_ols, online_plm, gam, modal_plm, subsampled_gam, bayesian_plm):
        for title, cell in cells():
            key = cells.__name__, title
            n_rounds = ROUNDS[cells.__name__] if cell.n_rows < 1_000_000 else 1
            found.setdefault(key, Table(*key, [])).cells.append(replace(cell, n_rounds=n_rounds))
    return list(found.values())
