"""``talweg minimize``: the minimum of a formula, by any method."""

import json
import math
import re
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import click

import talweg as tw
from talweg.cli import options, outputs, values
from talweg.cli.options import option, repeated, under
from talweg.cli.terminal import show_result
from talweg.cli.wording import by_name
from talweg.errors import unknown_name
lazy from talweg.files.document import strict

_EXAMPLES = """\b
Methods:
  auto, grid, nelder-mead, annealing, multistart, bisection, gradient-descent, momentum,
  nesterov, steepest-descent, conjugate-gradient, newton, bfgs, lbfgs

\b
Examples:
  talweg minimize "(1-x)^2 + 100*(y-x^2)^2" --start x=-1.2,y=1 --method bfgs --plot path.png
  talweg minimize "x^2 + 10*y^2" --start x=3,y=1 --method momentum:rate=0.02,beta=0.7
  talweg minimize "x^2 + y^2" --constraint "x + y = 1"
  talweg minimize "x^2 - 10*cos(2*pi*x)" --bounds x=-5:5 --method annealing --seed 1
"""

_OPTIONS = [
    *under("Variables", options.START, options.BOUNDS, options.FIXED, options.CONSTRAINT),
    *under(
        "Method",
        repeated("--method", "NAME[:SETTING=VALUE,...]", "Repeat it to compare several."),
        option("--tolerance", "SHARE", "The relative distance at which to stop.", type=float),
        options.MAX_ITERATIONS,
        options.SEED,
    ),
    *under("Output", options.JSON, repeated("--plot", "FILE", "The path over the contours.")),
]


class _Command(options.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A space keeps a formula that begins with a minus sign from being taken for flags."""
        formulas = [re.sub(r"^(?=-(?!-|h$).)", " ", word) for word in args]
        return super().parse_args(ctx, formulas)


@click.command(cls=_Command, params=[click.Argument(["formula"]), *_OPTIONS], epilog=_EXAMPLES)
def minimize(**given: Any) -> None:
    """Minimise FORMULA over all its names.

    A variable without --start begins midway between its bounds, or else as near 1 as it may.
    """
    request = SimpleNamespace(**given)
    outputs.check_paths([], request.plot, [])
    values.mention_e(request.formula)
    names, problem = _problem(request)
    minima, failures = [], []
    for method in [values.method(text) for text in request.method or ["auto"]]:
        try:
            minima.append(tw.minimize(**problem, method=method))
        except tw.FitError as failure:  # where it went astray is worth a plot too
            minima.append(failure.result)
            failures.append(by_name(str(failure), names))
        except tw.InputError as error:
            raise tw.InputError(by_name(str(error), names)) from None
    if request.json:
        documents = [_document(minimum, names) for minimum in minima]
        show_result(json.dumps(documents if len(minima) > 1 else documents[0], indent=2))
    elif reached := [_text(each, names, request) for each in minima if each.converged]:
        show_result("\n\n".join(reached))
    outputs.write_figure(lambda: _plot(minima, names), *request.plot)
    if failures:
        raise tw.FitError(" ".join(failures))


def _problem(request: SimpleNamespace) -> tuple[list[str], dict[str, Any]]:
    """The variables, and the arguments of `minimize`."""
    conditions = [values.condition(text) for text in request.constraint]
    start, fixed = (
        values.numbers(request.start, "--start"),
        values.numbers(request.fixed, "--fixed"),
    )
    bounds, known = values.bounds(request.bounds), values.names_in(request.formula)
    mentioned = [name for formula, _ in conditions for name in values.names_in(formula)]
    places = {"--start": [*start], "--fixed": [*fixed], "--bounds": [*bounds]}
    places["--constraint"] = [name for name in mentioned if name not in start | fixed]
    for flag, given in places.items():
        for name in given:
            if name not in known and (flag == "--constraint" or name not in mentioned):
                raise unknown_name(name, known, "variable", flag)
    names = [name for name in dict.fromkeys([*known, *mentioned]) if name not in fixed]
    if not names:
        raise tw.InputError("The formula has no free variable. Write one such as (x - 1)^2.")
    box = [bounds.get(name, (-math.inf, math.inf)) for name in names]
    middles = [
        (low + high) / 2 if math.isfinite(high - low) else min(max(1.0, low), high)
        for low, high in box
    ]
    searched = not start and all(math.isfinite(high - low) for low, high in box)
    problem = {
        "f": _of_vector(request.formula, names, fixed),
        "x0": None
        if searched and not request.method
        else [start.get(name, middle) for name, middle in zip(names, middles, strict=True)],
        "bounds": box if bounds else None,
        "constraints": [
            (tw.Equality if equal else tw.Inequality)(_of_vector(formula, names, fixed))
            for formula, equal in conditions
        ],
        "record": bool(request.plot),
        "seed": request.seed,
        "tolerance": request.tolerance,
        "max_iterations": request.max_iterations,
    }
    return names, {name: value for name, value in problem.items() if value is not None}


def _of_vector(formula: str, names: list[str], fixed: Mapping[str, float]) -> Callable[[Any], Any]:
    model = tw.Custom(formula, "chi2").model
    return lambda x: model(
        None, *(fixed[name] if name in fixed else x[names.index(name)] for name in model.names)
    )


def _text(minimum: tw.Minimum, names: list[str], request: SimpleNamespace) -> str:
    width = max(map(len, names))
    lines = [minimum.message, ""]
    lines += [f"  {name:{width}} = {x:.8g}" for name, x in zip(names, minimum.x, strict=True)]
    lines += ["", f"f = {minimum.value:.10g} after {minimum.evaluations} evaluations"]
    for condition, multiplier in zip(request.constraint, minimum.multipliers, strict=True):
        lines.append(f"The multiplier of {condition} is {multiplier:.6g}.")
    for basin in minimum.minima[:10]:
        place = ", ".join(f"{name}={x:.6g}" for name, x in zip(names, basin.x, strict=True))
        lines.append(f"Found {basin.count} times: f = {basin.value:.8g} at {place}")
    return "\n".join(lines)


def _document(minimum: tw.Minimum, names: list[str]) -> Any:
    kept = ("method", "converged", "message", "value", "iterations", "evaluations")
    document = {name: getattr(minimum, name) for name in kept}
    x = dict(zip(names, minimum.x.tolist(), strict=True))
    return strict({**document, "x": x, "multipliers": minimum.multipliers.tolist()})


def _plot(minima: list[tw.Minimum], names: list[str]) -> Any:
    figure = minima[0].plot(*minima[1:])
    figure.axes[0].set(xlabel=names[0], ylabel=names[1] if len(names) > 1 else "f")
    return figure
