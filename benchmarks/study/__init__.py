"""Seeded simulations of every estimator's bias, intervals and tests."""
