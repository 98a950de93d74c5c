"""Expression graphs: nodes, tracing, formulas and derivative rules."""
