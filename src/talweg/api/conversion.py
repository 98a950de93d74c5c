"""A result's numbers in the types of other packages, which Talweg does not itself need."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.diagnostics.summary import Summary
from talweg.errors import InputError


def data_frame(summary: Summary) -> Any:
    import pandas as pd

    rows = [
        (name, summary.values[name], summary.errors[name], summary.role(name))
        for name in summary.names
    ]
    return pd.DataFrame(rows, columns=["parameter", "value", "error", "role"]).set_index(
        "parameter"
    )


def correlated_numbers(values: Mapping[str, float], covariance: Floats) -> dict[str, Any]:
    """A parameter without an error stays a float, which mixes freely with the others."""
    from uncertainties import correlated_values

    names, variances = list(values), covariance.diagonal()
    if lost := [names[j] for j in np.flatnonzero(~np.isfinite(variances))]:
        raise InputError(
            f"to_uncertainties: the error of {', '.join(lost)} is not finite. "
            "Fix what the data do not determine, and fit again."
        )
    varying = np.flatnonzero(variances)
    kept, block = [names[j] for j in varying], covariance[np.ix_(varying, varying)]
    numbers = correlated_values([values[name] for name in kept], block) if kept else ()
    return {**values, **dict(zip(kept, numbers, strict=True))}
