"""Modal regression: its objective, start, bandwidth and knots, and the climb to its peak."""
