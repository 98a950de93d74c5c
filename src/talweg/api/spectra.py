"""The components of a fitted curve, and its peaks."""


class Spectra:
    """Methods of `Result`."""
