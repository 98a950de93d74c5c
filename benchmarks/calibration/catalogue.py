"""The experiments and hypotheses of every module of this package that lists some."""

import importlib
import pkgutil
from pathlib import Path

_FIRST = ["experiments", "hypotheses"]
_OTHERS = {each.name for each in pkgutil.iter_modules([Path(__file__).parent])}
_OTHERS -= {*_FIRST, "__main__", "catalogue", "rows", "study"}
_MODULES = [importlib.import_module(f"{__package__}.{n}") for n in (*_FIRST, *sorted(_OTHERS))]

EXPERIMENTS, HYPOTHESES = (
    list({each.label: each for module in _MODULES for each in getattr(module, name, ())}.values())
    for name in ("EXPERIMENTS", "HYPOTHESES")
)
