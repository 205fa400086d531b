"""The kinds of covariance that every estimator offers."""

from plmx.errors import PlmxError, TooFewRowsError, check_choice

COV_TYPES = ("classical", "hc0", "hc1", "hc2", "hc3", "cluster")


def check_covariance(cov_type: str, cluster: object) -> None:
    check_choice("cov_type", cov_type, COV_TYPES)
    if cov_type == "cluster" and not isinstance(cluster, str | int):
        raise PlmxError('cov_type="cluster" needs cluster=, the name of a column.')
    if cov_type != "cluster" and cluster is not None:
        raise PlmxError(f'cluster={cluster!r} needs cov_type="cluster", not {cov_type!r}.')


def sandwich_factor(cov_type: str, n_obs: int, n_parameters: float, n_clusters: int) -> float:
    """The small-sample correction, as in Stata and in R's sandwich."""
    if cov_type == "hc1":
        return n_obs / (n_obs - n_parameters)
    if cov_type != "cluster":
        return 1.0
    if n_clusters < 2:
        raise TooFewRowsError("Clustered errors need at least two clusters, and there is one.")
    return n_clusters / (n_clusters - 1) * (n_obs - 1) / (n_obs - n_parameters)


def covariance_name(cov_type: str, cluster: str | None, n_clusters: int) -> str:
    if cov_type == "cluster":
        return f"clustered by {cluster}, {n_clusters:,} clusters"
    return cov_type if cov_type == "classical" else f"robust, {cov_type.upper()}"
