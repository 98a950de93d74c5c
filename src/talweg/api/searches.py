"""What a fit tells of a signal: expected limits, significance and impacts."""


class SignalSearches:
    """Methods of `Result`."""
