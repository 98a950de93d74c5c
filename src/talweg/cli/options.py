"""Options that several subcommands share, and help that lists options under headings."""

import copy
from typing import Any

import click

from talweg.errors import InputError


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        headings: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                headings.setdefault(getattr(option, "heading", "Other"), []).append(record)
        for heading, records in headings.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def under(heading: str, *options: click.Option) -> list[click.Option]:
    """List options under a heading. They are copied, as another command may have its own."""
    listed = [copy.copy(each) for each in options]
    for each in listed:
        vars(each)["heading"] = heading
    return listed


def option(names: str, metavar: str | None, help: str, **settings: Any) -> click.Option:
    """An option that refuses a second value, where click would keep the last of several."""
    return repeated(names, metavar, help, callback=_only_value, **settings)


def _only_value(ctx: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
    if len(set(values)) > 1:
        listed = " and ".join(map(repr, dict.fromkeys(values)))
        raise InputError(f"{option.opts[0]} takes one value, but is given {listed}. Keep one.")
    return values[0] if values else None


def repeated(names: str, metavar: str | None, help: str, **settings: Any) -> click.Option:
    return click.Option(names.split(), metavar=metavar, help=help, multiple=True, **settings)


def flag(names: str, help: str) -> click.Option:
    return click.Option(names.split(), help=help, is_flag=True)


READING = under(
    "Reading the file (found from its content unless given)",
    option("--sheet", "NAME|N", "A workbook's sheet."),
    option("--cells", "RANGE", "The part to read: D15:I36, lines 15:36 or columns D:I."),
    option("--decimal", ".|,", "The decimal mark."),
    option("--separator", "MARK", "One character, tab or space."),
    option("--dates", "ORDER", "dmy, mdy or ymd for 01/02/24; hh:mm or mm:ss for 12:30."),
    repeated("--missing", "WORD", "A word or code that means no value, such as OVER or -999."),
)
START = repeated("--start", "a=1,b=2", "Start values.")
BOUNDS = repeated("--bounds", "a=LOW:HIGH", "Limits; leave out an open side, as in tau=0:.")
FIXED = repeated("--fixed", "c=0", "Hold at these values.")
CONSTRAINT = repeated("--constraint", "CONDITION", 'Such as "a + b = 1" or "a >= b".')
MAX_ITERATIONS = option("--max-iterations", "N", "The most steps.", type=click.IntRange(1))
SEED = option("--seed", "N", "Makes random numbers repeat.", type=click.IntRange(0))
DERIVE = repeated("--derive", "NAME=FORMULA", "A function of the parameters, with its error.")
SYMBOL = repeated("--symbol", r"tau=\tau", "For figures and reports, in LaTeX.")
UNIT = repeated("--unit", "tau=s", "The unit of a parameter or a derived quantity.")
JSON = flag("--json", "Print the result as JSON.")
REPORT = repeated(
    "--report",
    "FILE|FORMAT",
    "Write a .txt, .md, .tex, .html, .csv or .json file; or print as markdown, latex, html or csv.",
)
