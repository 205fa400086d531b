"""Drawing on matplotlib axes. matplotlib is imported only when a plot is asked for."""
