"""Residuals, measures of fit, bands and inverse prediction."""


class Everyday:
    """Methods of `Result`."""
