"""From an estimate to further numbers: intervals, limits, tests and propagated errors."""
