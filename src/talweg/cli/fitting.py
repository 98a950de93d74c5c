"""Run ``talweg fit``: check the flags, read, fit, print and write."""

import os
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import talweg as tw
from talweg.cli import events, everyday, outputs, searches, spectra, values
from talweg.cli.costs import build_cost, read_models
from talweg.cli.dataset import Dataset
from talweg.cli.sections import further_results, toy_notes
from talweg.cli.sets import LongTable, read_sets, show_each
from talweg.cli.terminal import tell
from talweg.cli.wording import by_line, in_own_terms, placed_in
lazy from talweg.api.plots import plot_cost
lazy from talweg.costs.base import Cost

# A flag that would have no effect is refused, since the user believes that it has one.
_EXCLUDES = {
    "peaks": ("model", "histogram", "events", "total", "patch", "measurement"),
    "components": ("histogram", "events"),
    "residuals": ("events",),
    "rival": ("histogram", "events"),
    "counts": ("histogram", "events", "yerr", "xerr", "covariance", "loss"),
    "histogram": ("events", "xerr", "covariance", "loss"),
    "total": ("counts", "histogram", "events", "yerr", "xerr", "covariance", "loss"),
    "events": ("y", "yerr", "xerr", "covariance", "loss"),
}
_NEEDS = {
    "bins": ("events",),
    "weights": ("events",),
    "statistic": ("histogram", "bins"),
    "cl": ("intervals", "limit", "expected_limits", "band", "residuals"),
    **events.NEEDS,
    **everyday.NEEDS,
    **searches.NEEDS,
    "plot_toys": ("toys",),
    "log": ("plot", "plot_start"),
    "title": ("plot", "report"),
    "peak_count": ("peaks",),
    "at": ("peaks",),
    "components": ("model", "peaks"),
    "baseline": ("peaks",),
}
_OF_ONE_FIT = (
    "intervals",
    "limit",
    "derive",
    "budget",
    "toys",
    "plot",
    "plot_profiles",
    "plot_corner",
    "symbol",
    "unit",
    *everyday.OF_ONE_FIT,
    *searches.OF_ONE_FIT,
)
_OF_ONE_SET = ("components", "peak_table", "plot_start", *events.OF_ONE_SET, *everyday.OF_ONE_SET)


def run(request: SimpleNamespace) -> None:
    _check_flags(request)
    earlier = [text for text in request.prior if "=" not in text or os.path.isfile(text)]
    figures = [*request.plot, request.plot_profiles, request.plot_corner, request.plot_toys]
    figures += [request.plot_start, request.plot_limit, request.plot_impacts]
    inputs = [*request.files, *request.covariance, *request.patch, *earlier]
    reports = outputs.plan(
        request, figures, inputs, [request.components, request.residuals, request.sweights]
    )
    if not request.peaks and searches.is_workspace(request):
        if given := [name for name in everyday.OF_ONE_SET if getattr(request, name)]:
            raise tw.InputError(f"--{given[0]} needs a table, and not a workspace. Leave it out.")
        cost, source = searches.read_workspaces(request)
        _plot_start(cost, request, ())
        result = tw.fit(_with_priors(cost, request, earlier), **_settings(request))
        return _show(request, result.annotated(source=source), reports, (), ())
    events.take_observables(request)
    models, settings = read_models(request), _settings(request)
    formulas = [model for model in models.values() if isinstance(model, str)]
    sets = read_sets(request, {name for text in formulas for name in values.names_in(text)})
    data, shared = sets.data, [name for text in request.shared for name in values.pieces(text)]
    if sets.labels is None:
        with placed_in(data.table.source, data.lines):
            cost = build_cost(request, models, data)
            _plot_start(cost, request, [spectra.labels(request, data)])
            result = tw.fit(_with_priors(cost, request, earlier), **settings)
    else:
        if given := [name for name in _OF_ONE_SET if getattr(request, name)]:
            raise tw.InputError(f"--{given[0].replace('_', '-')} needs one data set. Give one.")
        cost = _with_priors(_cost_of_sets(request, models, sets), request, earlier)
        if not shared:
            _require_table_only(request)
            return show_each(tw.fit_each(cost, by=sets.labels, **settings), data, reports)
        result = tw.fit(cost, shared=shared, by=sets.labels, **settings)

    def rival(formula: str) -> tw.Result:
        """Of the settings it takes the start values and bounds of its own parameters."""
        cost = _with_priors(build_cost(request, {"": formula}, data), request, earlier)
        own: dict[str, Any] = {
            key: {n: v for n, v in settings.get(key, {}).items() if n in cost.names}
            for key in ("start", "bounds")
        }
        return tw.fit(cost, **own)

    further = [*events.sections(request, result), *everyday.sections(request, result, data, rival)]
    labels = spectra.labels(request, data)
    result = result.annotated(source=data.description, labels=labels, sections=further)
    _show(request, result, reports, data.notes, data.lines)
    outputs.write_table(lambda: spectra.components_table(result, data), request.components)
    outputs.write_table(lambda: everyday.residuals_table(request, result, data), request.residuals)
    outputs.write_table(lambda: events.sweights_table(result, data), request.sweights)
    if result.summary.statistic == "squares" and sets.labels is None:
        _mention_other_columns(data)
    return None


def _show(
    request: SimpleNamespace, result: tw.Result, reports: outputs.Reports, notes: Any, lines: Any
) -> None:
    """``notes`` are on the data, and ``lines`` has the line in the file of each point."""
    toys = None if request.toys is None else result.toys(request.toys, seed=request.seed)
    found = [note for note in result.summary.notes if toys is None or note.kind != "sparse-bins"]
    notes = (*notes, *found, *toy_notes(toys))
    result = result.annotated(
        notes=[replace(note, message=by_line(in_own_terms(note.message), lines)) for note in notes],
        sections=[*further_results(request, result, toys), *searches.sections(request, result)],
        titles=request.title or None,
        **spectra.notation(request),
    )
    outputs.write_reports(result.report, reports)
    outputs.write_figure(lambda: result.plot(log=request.log or ""), *request.plot)
    outputs.write_figure(lambda: result.plot_profiles(), request.plot_profiles)
    outputs.write_figure(lambda: result.plot_corner(), request.plot_corner)
    if toys is not None:
        outputs.write_figure(toys.plot, request.plot_toys)


def _plot_start(cost: Cost, request: SimpleNamespace, labels: Any) -> None:
    def draw() -> Any:
        settings = _settings(request)
        given = {**settings.get("start", {}), **settings.get("fixed", {})}
        return plot_cost(cost, given, None, request.log or "", settings.get("tied"), labels)

    outputs.write_figure(draw, request.plot_start)


def _cost_of_sets(request: SimpleNamespace, models: dict[str, Any], sets: LongTable) -> Cost:
    try:
        return build_cost(request, models, sets.data)
    except tw.InputError:  # the data set that is at fault can name its file and line
        for data in sets.pieces:
            with placed_in(data.table.source, data.lines):
                build_cost(request, models, data)
        raise


def _require_table_only(request: SimpleNamespace) -> None:
    if given := [name for name in _OF_ONE_FIT if getattr(request, name)]:
        raise tw.InputError(
            f"--{given[0].replace('_', '-')} needs one fit, and each data set has its own. Add "
            "--shared for a global fit, or give one data set."
        )


def _mention_other_columns(data: Dataset) -> None:
    others = [repr(name) for name in data.table.numeric_columns if name not in data.columns]
    if 0 < len(others) <= 2:
        tell(f"Note: if {' or '.join(others)} holds the errors of y, name it with --yerr.")


def _check_flags(request: SimpleNamespace) -> None:
    given = {
        name
        for name, value in vars(request).items()
        if value is not None and value is not False and value != ()
    }
    for name, others in _EXCLUDES.items():
        if name in given and (clash := [other for other in others if other in given]):
            raise tw.InputError(f"--{clash[0]} cannot be used with --{name}. Leave one out.")
    for name, others in _NEEDS.items():
        if name in given and given.isdisjoint(others):
            flag = name.replace("_", "-")
            raise tw.InputError(
                f"--{flag} has no effect without --{' or --'.join(others).replace('_', '-')}."
            )


def _settings(request: SimpleNamespace) -> dict[str, Any]:
    """The arguments of `fit` that were given."""
    conditions = map(values.condition, request.constraint)
    settings = {
        "start": values.numbers(request.start, "--start"),
        "bounds": values.bounds(request.bounds),
        "fixed": values.numbers(request.fixed, "--fixed"),
        "tied": values.assignments(request.tied, "--tied", "b=2*a"),
        "constraints": [(tw.Equality if equal else tw.Inequality)(g) for g, equal in conditions],
        "method": request.method and values.method(request.method),
        "tolerance": request.tolerance,
        "max_iterations": request.max_iterations,
    }
    return {name: value for name, value in settings.items() if value not in (None, {}, [])}


def _with_priors(cost: Cost, request: SimpleNamespace, earlier: list[str]) -> Cost:
    """Add each ``--prior``. Those in ``earlier`` name saved results."""
    stated = [text for text in request.prior if text not in earlier]
    given = values.assignments(stated, "--prior", "a=2.2+-0.1")
    pairs = {name: values.measured(text, f"--prior {name}") for name, text in given.items()}
    ties = values.assignments(request.tied, "--tied", "b=2*a").values()
    known = [*cost.names, *(name for rule in ties for name in values.names_in(rule))]
    for path in earlier:
        prior = tw.Prior(tw.load(path))
        if set(prior.names).isdisjoint(known):
            raise tw.InputError(
                f"--prior: {path} has the parameters {', '.join(prior.names)}, and the model has "
                "none of them. Use the same names in both fits."
            )
        cost += prior
    return cost + tw.Prior(pairs) if pairs else cost
