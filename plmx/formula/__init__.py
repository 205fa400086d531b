"""R-style model formulas: syntax, terms and column expressions."""
