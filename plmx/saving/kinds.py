"""Every class that a model holds, under the name that it has in a file.

The sizes in capitals are the model's variables (V) and the axes of its one smooth (A).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plmx import linalg
from plmx.bases import basis, radial, splines
from plmx.bases.sites import Sites
from plmx.data import columns, levels
from plmx.design import (
    blocks,
    coordinates,
    correlation,
    interpolator,
    layout,
    plan,
    smooth_bases,
    smooth_spec,
    tally,
    warp,
)
from plmx.extended import Extended
from plmx.families import continuous, discrete, family, special
from plmx.families.links import LINKS, Link
from plmx.formula import syntax, terms
from plmx.passes.local import Backlog
from plmx.saving import rules
from plmx.saving.schema import Kind
from plmx.solvers import (
    additive_meat,
    additive_solution,
    additive_state,
    bandwidth,
    blockwise,
    cluster_influence,
    criteria,
    curve,
    kernel_plm,
    linear_state,
    pooled,
    robinson,
    scores,
    smoothness,
    subsample,
    subsample_state,
)
from plmx.solvers.bayes import basis as knot_basis
from plmx.solvers.bayes import knot_state, prior, process_state
from plmx.solvers.bayes import settings as bayes_settings
from plmx.solvers.modal import ascent, surface
from plmx.solvers.modal import settings as modal_settings
from plmx.solvers.modal import state as modal_state
from plmx.summaries import (
    cells,
    clusters,
    cross_product,
    gram,
    kernel_moments,
    lattice,
    regression,
    row_products,
    spline_gram,
    surface_gram,
    thinned,
)

# No basis has more room than this, so a larger count of distinct values says nothing more.
_MANY_VALUES = 1024


@dataclass(frozen=True)
class _Link:
    name: str

    @classmethod
    def of(cls, link: Link) -> "_Link":
        return cls(link.name)

    def restored(self) -> Link:
        return LINKS[self.name]


@dataclass(frozen=True)
class _Sites:
    """Once its basis is built, a variable's sample serves only to give its range and a count."""

    low: float
    high: float
    n_distinct: int

    @classmethod
    def of(cls, sites: Sites) -> "_Sites":
        values = sites.distinct
        return cls(float(values[0]), float(values[-1]), min(len(values), _MANY_VALUES))

    def restored(self) -> Sites:
        values = np.linspace(self.low, self.high, self.n_distinct)
        return Sites(np.linspace(self.low, self.high, 64), values, values)


_FORMULA = [
    Kind("name", syntax.Name),
    Kind("constant", syntax.Constant),
    Kind("dot", syntax.Dot),
    Kind("group", syntax.Group),
    Kind("unary", syntax.Unary),
    Kind("chain", syntax.Chain, "rest=n+1"),
    Kind("call", syntax.Call),
    Kind("variable", terms.Variable, rule=rules.variable),
    Kind("term", terms.Term, "variables=n+1"),
    Kind("smooth", terms.Smooth, "variables=n+1"),
    Kind("terms", terms.Terms),
    Kind("domain", plan.Domain),
    Kind("plan", plan.Plan, "variables=V", rules.plan),
]

_ROWS = [
    Kind("factor", columns.Factor, "codes=_ labels=_", rules.factor),
    Kind("levels", levels.Levels, "seen=n+1"),
    Kind(
        "tally", tally.Tally, "n_obs=_ n_dropped=_ n_weightless=_ kinds=v ranges!=2,v", rules.tally
    ),
    Kind("block", blocks.Block, "n_rows=n values.*!=n weights!=n cluster=n", rules.block),
    Kind("backlog", Backlog, rule=rules.backlog),
    Kind("sample", thinned.Thinned, "most_rows=m+1 whole_rows=_ seed=_ step=s+1", rules.sample),
    Kind("gram", gram.Gram, "keys=k+1 shift!=k+1 matrix=k+1,k+1 n_rows=n+1", rules.keyed),
    Kind(
        "cluster_totals",
        clusters.ClusterTotals,
        "labels=c keys=k scores=k,c counts=c centre=a,c scatter=a,c",
    ),
    Kind("cluster_sums", clusters.ClusterSums, "parts=n+1"),
]

_LINEAR = [
    Kind("extended", Extended, "parts=2,k,k"),
    Kind(
        "cross_product",
        cross_product.CrossProduct,
        "keys=k matrix.parts=2,k,k noise=k",
        rules.distinct_keys,
    ),
    Kind(
        "regression_sums",
        regression.RegressionSums,
        "cross.keys=k squared.keys=k counts=k totals=3",
    ),
    Kind("row_products", row_products.RowProducts),
    Kind("linear_rows", linear_state._Added),
    Kind("linear_state", linear_state.LinearState, rule=rules.linear_state),
]

_KERNEL = [
    Kind("bandwidth", curve.Bandwidth, "common!=A by_term.*!=A", rules.bandwidth),
    Kind("bandwidth_choice", bandwidth.Selection, "unresolved=A n_rows=_"),
    Kind("kernel_settings", kernel_plm.Settings, rule=rules.kernel_settings),
    Kind("cells", cells.Cells, "levels=A corners!=A,c+1 moments!=c+1,_,_", rules.cells),
    Kind("kernel_moments", kernel_moments.KernelMoments, "ties=A,64 cap=c+1", rules.kernel_moments),
    Kind("scored", scores.Scored, "keys=k squares=k"),
    Kind("kernel_meat", scores.Meat, "keys=k matrix=k+1,k+1"),
    Kind("partialled", robinson.Partialled, "keys=k grams=k,k,3 totals=k"),
    Kind("lattice", lattice.Lattice, "low!=A high!=A", rules.lattice),
    Kind("lattice_sums", lattice.LatticeSums, "keys=k totals=k,_,p shared=_,p", rules.lattice_sums),
    Kind("pooled_rows", pooled._Rows),
    Kind("pooled_state", pooled.Pooled, "cap=c+1", rules.pooled_state),
    Kind("exact_state", pooled.Exact),
    Kind("blockwise_sums", blockwise._Sums, "log_bandwidths!=2,A n_blocks=n+1"),
    Kind("blockwise_state", blockwise.Blockwise),
]

_ADDITIVE = [
    Kind("link", _Link, rule=lambda own: own.name in LINKS, real=Link),
    Kind("gaussian", continuous.Gaussian),
    Kind("gamma", continuous.Gamma),
    Kind("tweedie", continuous.Tweedie),
    Kind("binomial", discrete.Binomial),
    Kind("poisson", discrete.Poisson),
    Kind("quasipoisson", discrete.QuasiPoisson),
    Kind("negative_binomial", discrete.NegativeBinomial),
    Kind("histogram", special.Histogram, "bins=b masses=b sums=b"),
    Kind("response_sums", family.ResponseSums, "n_rows=n+1"),
    Kind("margin_spec", smooth_spec.MarginSpec, "slots=a+1 knots!=a+1,k+2", rules.margin_spec),
    Kind("smooth_spec", smooth_spec.SmoothSpec, rule=rules.smooth_spec),
    Kind("sites", _Sites, rule=lambda own: 1 <= own.n_distinct <= _MANY_VALUES, real=Sites),
    Kind("splines", splines.Splines, "breaks!=b+2", rules.splines),
    Kind("radial", radial.Radial, "origin!=a centres!=c,a weights=c,_ table=_,_", rules.radial),
    Kind("basis", basis.Basis, "raw.size=r map=r,k root=_,k null=k,_"),
    Kind(
        "smooth_bases",
        smooth_bases.SmoothBases,
        "spec.margins=m sites=m rooms=m margins=m",
        rules.smooth_bases,
    ),
    Kind("smooth_columns", layout.SmoothColumns, rule=rules.smooth_columns),
    Kind("layout", layout.Layout, "shift!=_", rules.layout),
    Kind("column_map", linalg.ColumnMap, rule=rules.column_map),
    Kind("curve", coordinates.Curve, "map=_,k size=k"),
    Kind(
        "coordinates",
        coordinates.Coordinates,
        "layout.size=r map.n_old=r map.n_new=k penalties=s,k sp=s constant=k kept=_",
        rules.coordinates,
    ),
    Kind("spline_gram", spline_gram.SplineGram, "layout.size=r matrix=r+1,r+1 totals=r n_rows=_"),
    Kind("jet", criteria.Jet, "gradient=s hessian=s,s"),
    Kind("evaluation", criteria.Evaluation, "penalty=k coefficients=k inverse=k,k shifts=_,k"),
    Kind("smoothness", smoothness.Smoothness, "sp=s searched=s log_sp=o fit.shifts=o,_"),
    Kind("additive_settings", additive_solution.Settings, "sp=_ seed=_", rules.additive_settings),
    Kind(
        "additive_solution",
        additive_solution.Solution,
        "coordinates.kept=k coefficients=k gram=k,k inverse=k,k smoothness.fit.penalty=k "
        "coordinates.sp=s smoothness.sp=s",
    ),
    Kind(
        "cluster_influence",
        cluster_influence.ClusterInfluence,
        "reported=c,k between=c,k within=c,k residuals=c shares=c",
    ),
    Kind("additive_meat", additive_meat.Meat, "matrix=k,k n_clusters=_"),
    Kind(
        "additive_state",
        additive_state.AdditiveState,
        "solution.coefficients=k meat.matrix=k,k",
        rules.additive_state,
    ),
    Kind("row_choice", subsample.Selection, "rows=n weights=n n_candidates=_"),
    Kind(
        "subsample_state",
        subsample_state.SubsampleState,
        "solution.coefficients=k meat.matrix=k,k gap=k",
        lambda own: own.solution and rules.additive_state(own),
    ),
]

_MODAL = [
    Kind("climber", ascent.Climber),
    Kind("modal_settings", modal_settings.ModalSettings, rule=rules.known_covariance),
    Kind("modal_point", surface.Point, "coefficients=k matrix=k,k score=k"),
    Kind("modal_peak", ascent.Peak, "point.coefficients=k coefficients=k path=_"),
    Kind(
        "modal_solution",
        modal_state.ModalSolution,
        "coordinates.kept=k coefficients=k inverse=k,k classical=k,k meat.matrix=k,k "
        "unsupported=k,k residuals=n+1 weights=n+1 places.*!=n+1",
    ),
    Kind("modal_state", modal_state.ModalState, rule=rules.modal_state),
]

_BAYESIAN = [
    Kind("prior", prior.Prior),
    Kind("bayes_settings", bayes_settings.Settings, "length_scale!=A knots!=A,k+1", rules.bayes),
    Kind("warp", warp.Warp, "centre!=A width!=A", rules.warp),
    Kind("detail", correlation.Detail, "length_scale!=A", rules.detail),
    Kind("correlation", correlation.Correlation, "length_scale!=A knots!=A,k+1", rules.correlation),
    Kind(
        "interpolator",
        interpolator.Interpolator,
        "correlation.knots=A,k order=k lagrange=_,A+1 whitener=_,k",
        rules.interpolator,
    ),
    Kind("reach", knot_basis.Reach, "box=2,A"),
    Kind("knot_basis", knot_basis.Basis),
    Kind("surface_gram", surface_gram.SurfaceGram),
    Kind("found_basis", knot_state.FoundBasis, rule=rules.reconstruction_state),
    Kind("found_kernel", process_state.FoundKernel, "n_rows=_ position!=A+1", rules.found_kernel),
    Kind("reconstruction_state", knot_state.Reconstruction, rule=rules.reconstruction_state),
    Kind("process_state", process_state.Process, rule=rules.process_state),
]

KINDS = [*_FORMULA, *_ROWS, *_LINEAR, *_KERNEL, *_ADDITIVE, *_MODAL, *_BAYESIAN]

# What each of plmx's own estimators may hold.
STATES: dict[str, Any] = {
    "bayesian_plm": knot_state.Reconstruction | process_state.Process,
    "gam": additive_state.AdditiveState,
    "incremental_ols": linear_state.LinearState,
    "modal_plm": modal_state.ModalState,
    "online_plm": pooled.Pooled | pooled.Exact | blockwise.Blockwise,
    "subsampled_gam": subsample_state.SubsampleState,
}
