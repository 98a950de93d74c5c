"""What a fit of events or bins tells of its components."""


class EventAnalyses:
    """Methods of `Result`."""
