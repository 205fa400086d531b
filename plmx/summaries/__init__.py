"""Small, immutable summaries of rows that merge."""
