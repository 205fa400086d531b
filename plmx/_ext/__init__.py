"""Compiled kernels, built from ext/. Their callers check shapes and ranges."""
