"""Numba's usual compiler, told to keep its code small.

A solver's loops run over a few variables. Unrolled and vectorised, they take twice as long to
compile and are no faster. Numba has a switch for that, but it is global, and so the user's.
"""

from typing import Any

from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering


class _Lower(Lower):  # type: ignore[misc]
    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        self.function.attributes.add("optsize")


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):  # type: ignore[misc]
    _name = "talweg_compact_lowering"
    lowering_class = _Lower


class CompactCompiler(CompilerBase):  # type: ignore[misc]
    """For ``pipeline_class``."""

    def define_pipelines(self) -> list[Any]:
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_Lowering if step is NativeLowering else step, text) for step, text in manager.passes
        ]
        manager.finalize()
        return [manager]
