"""``talweg fit``: its flags and help. The work is loaded only once they have been read."""

from types import SimpleNamespace
from typing import Any

import click

from talweg.cli import events, everyday, options, searches
from talweg.cli.options import flag, option, repeated, under
lazy from talweg.cli.fitting import run

_EXAMPLES = """\b
Examples:
  talweg fit line.csv --model "a + b*x" --yerr yerr --plot line.pdf
  talweg fit decay.txt --model "a*exp(-t/tau)" --x t --y U --yerr 0.01 --yerr 2%:correlated
  talweg fit decay.txt --model "a*exp(-x/tau)" --derive "half=tau*log(2)" --report decay.html
  talweg fit run1.csv run2.csv --model "a*exp(-x/tau)" --shared tau
  talweg fit spectrum.csv --counts --model "n*gauss(x, mu, sigma) + c" --range 600:720
  talweg fit spectrum.csv --peaks voigt --plot spectrum.pdf
  talweg fit masses.csv --events --range 70:110 -m signal=voigt -m background=exponential
  talweg fit workspace.json --limit mu --expected-limits mu --plot-limit cls.pdf
"""

_FILES = click.Argument(["files"], nargs=-1, required=True, metavar="FILE...")
_OPTIONS = [
    *under(
        "Model",
        repeated(
            "--model -m",
            "FORMULA",
            "In x or a column's name; other names are parameters. A mixture repeats NAME=SHAPE.",
        ),
    ),
    *under(
        "A spectrum, in place of --model",
        option("--peaks", "SHAPE", "Find peaks of this shape, such as gauss, lorentz or voigt."),
        option("--peak-count", "N", "So many. By default, all that the data support.", type=int),
        repeated("--at", "X1,X2", "Their rough positions."),
        option("--baseline", "FORMULA", 'By default "c0 + c1*x". Also chebyshev(3), or none.'),
    ),
    *under(
        "Data (a column is a name, or a position counted from 1)",
        repeated("--x", "COLUMN", "By default the first. Repeat it for several variables."),
        repeated("--y", "COLUMN", "By default the second. Repeat it for several data sets."),
        option("--by", "COLUMN", "The label of each row's data set."),
        repeated("--range", "LOW:HIGH", "Use only these x. Repeat it for several windows."),
        flag("--counts", "y holds Poisson counts, and the model is their expectation."),
        option("--total", "COLUMN", "y passed out of so many trials; the model is their chance."),
        flag("--histogram", "x holds bin centres (or --x LOWER --x UPPER), and y the entries."),
        flag("--events", "x holds single events, recorded within --range."),
        option("--bins", "N", "Fit the events as a histogram.", type=click.IntRange(1, 10**7)),
        option("--weights", "COLUMN", "The weight of each event."),
    ),
    *under(
        "Uncertainties (repeat a flag for several sources)",
        repeated(
            "--yerr",
            "COLUMN|NUMBER|PERCENT",
            "Such as sy, 0.1, 2% or sqrt(y). May end in :correlated, :correlated=0.5, "
            ":relative, :percent, :name=NAME, :plus=COLUMN for unequal bars, or :fit=NAME for a "
            "fitted factor. fit=NAME alone is a fitted scatter.",
        ),
        repeated("--xerr", "COLUMN|NUMBER|PERCENT", "The same for x."),
        repeated("--covariance", "FILE", "A covariance matrix of y."),
    ),
    *under(
        "Parameters",
        repeated("--shared", "tau,mu", "What several data sets, or the --peaks, have in common."),
        options.START,
        options.BOUNDS,
        options.FIXED,
        repeated("--tied", "b=2*a", "Compute from other parameters."),
        repeated("--prior", "a=MEAN+-SIGMA|FILE", "A Gaussian constraint, or a saved result."),
        options.CONSTRAINT,
    ),
    *under(
        "Method",
        option(
            "--loss",
            None,
            "Weigh outliers down.",
            type=click.Choice(["square", "huber", "soft-l1", "cauchy", "arctan"]),
        ),
        option(
            "--statistic",
            None,
            "For a histogram.",
            type=click.Choice(["poisson", "neyman", "pearson"]),
        ),
        option(
            "--method", "NAME[:SETTING=VALUE,...]", "A minimiser other than Levenberg-Marquardt."
        ),
        option("--tolerance", "SIGMAS", "How near the minimum to stop.", type=float),
        options.MAX_ITERATIONS,
    ),
    *under(
        "Further results",
        flag("--intervals", "Profile intervals of all free parameters, and of --derive."),
        repeated("--limit", "NAME", "The CLs upper limit on a parameter."),
        option(
            "--cl",
            "LEVEL",
            "For intervals, bands and limits, in place of 0.6827 and 0.95.",
            type=float,
        ),
        options.DERIVE,
        flag("--peak-table", "The position, area, height and width of each peak in --model."),
        flag("--budget", "Each parameter's error by source."),
        option("--toys", "N", "Check the fit on N simulated data sets.", type=click.IntRange(2)),
        options.SEED,
    ),
    *events.OPTIONS,
    *everyday.OPTIONS,
    *searches.OPTIONS,
    *under(
        "Output (a figure is a .png, .pdf or .svg file)",
        options.JSON,
        options.REPORT,
        option("--components", "FILE.csv", "x, the data, the fit and each of its summands."),
        repeated("--plot", "FILE", "The data, the fit and the pulls."),
        option("--plot-start", "FILE", "The data and the model at --start, before the fit."),
        option("--plot-profiles", "FILE", "The profile of each parameter."),
        option("--plot-corner", "FILE", "The contours of each pair."),
        option("--plot-toys", "FILE", "The pulls and p-values of --toys."),
        option("--xlabel", "TEXT", "In place of the column's name. $...$ is mathematics."),
        option("--ylabel", "TEXT", "The same for y."),
        repeated("--title", "TEXT", "One for each panel."),
        options.SYMBOL,
        options.UNIT,
        option("--log", None, "Logarithmic axes.", type=click.Choice(["x", "y", "xy"])),
    ),
    *options.READING,
]


@click.command(cls=options.Command, params=[_FILES, *_OPTIONS], epilog=_EXAMPLES)
def fit(**request: Any) -> None:
    """Fit a formula to the table in FILE: text, a workbook, or - for standard input.

    Several files are several data sets. Without --shared, each is fitted on its own.
    """
    run(SimpleNamespace(**request))
