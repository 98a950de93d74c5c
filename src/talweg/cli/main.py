"""The command ``talweg``: results go to standard output, and all else to standard error."""

import gc
import io
import sys
import warnings
from typing import Any

import click

import talweg as tw
from talweg.cli.fit import fit
from talweg.cli.minimize import minimize
from talweg.cli.terminal import UNWRITTEN, tell, use_utf8_when_redirected
from talweg.cli.viewing import columns, show
from talweg.cli.wording import in_own_terms

FAILED, BAD_INPUT = 1, 2
# A choice: more than the imports of a fit create.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class _Talweg(click.Group):
    def __call__(self, *arguments: Any, **settings: Any) -> Any:
        """Run as a program, of whose time the collector would otherwise take a fifth."""
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        try:
            return super().__call__(*arguments, **settings)
        finally:
            gc.freeze()  # the process ends, so nothing is worth searching for garbage

    def main(self, *arguments: Any, **settings: Any) -> Any:
        use_utf8_when_redirected()
        # On Windows, click would take a formula such as m*x for a pattern of file names.
        settings["windows_expand_args"] = False
        try:
            return super().main(*arguments, **settings)
        except OSError as error:  # such as a full disk, under the help or a library's cache
            sys.stdout = io.StringIO()
            tell(f"Error: {error}")
            sys.exit(BAD_INPUT)

    def invoke(self, ctx: click.Context) -> None:
        """Run a subcommand, and turn the library's errors and warnings into single messages."""
        with warnings.catch_warnings():
            warnings.simplefilter("default", tw.FitWarning)
            warnings.showwarning = _show_warning
            try:
                super().invoke(ctx)
            except (tw.InputError, tw.FitError) as error:
                tell(f"Error: {in_own_terms(str(error))}")
                ctx.exit(BAD_INPUT if isinstance(error, tw.InputError) else FAILED)
        if ctx.meta.get(UNWRITTEN):
            ctx.exit(BAD_INPUT)


def _show_warning(message: Warning | str, *place: Any, **named: Any) -> None:
    tell(f"Warning: {in_own_terms(str(message))}")


@click.group(
    cls=_Talweg,
    commands=[fit, minimize, columns, show],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(tw.__version__, prog_name="talweg")
def main() -> None:
    """Fit models to measurements.

    \b
    Example:
      talweg fit decay.csv --model "a*exp(-x/tau) + c" --yerr 0.1 --plot decay.pdf

    Exit status: 0 done, 1 the fit failed, 2 bad input or an output that cannot be written.
    """
