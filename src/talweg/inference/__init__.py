"""From a cost to estimates, covariances, intervals, tests and toys."""
