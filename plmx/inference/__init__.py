"""Covariances, tests, result tables and the printed summary."""
