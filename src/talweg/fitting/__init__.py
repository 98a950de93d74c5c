"""From a problem to an estimate: start, local fit, check, restart and covariance."""
