"""Ready shapes, with their natural bounds. Peaks have unit area.

They are plain functions of arrays too, so a model of your own can call them.
"""

from talweg.models.shapes import *  # noqa: F403
from talweg.models.shapes import __all__ as __all__
