"""Functions from summaries to estimates."""
