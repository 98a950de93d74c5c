"""Check what `Result.annotated` is given."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from talweg.api.arguments import listed
from talweg.diagnostics.summary import Section, Summary
from talweg.errors import InputError, unknown_name
from talweg.fitting.estimate import Note
from talweg.present.typeset import as_symbol, as_unit, from_caller


def annotated(
    old: Summary,
    source: Any,
    labels: Any,
    titles: Any,
    symbols: Any,
    units: Any,
    notes: Any,
    sections: Any,
) -> Summary:
    given, sections = old.notes if notes is None else listed(notes), listed(sections)
    if not all(isinstance(note, Note | str) for note in given):
        raise InputError(f"notes is {notes!r:.60}. Give sentences, or each as a tw.Note.")
    if not all(isinstance(section, Section) for section in sections):
        raise InputError(f"sections is {sections!r:.60}. Give each as a tw.Section.")
    sections = tuple({each.key: each for each in (*old.sections, *sections)}.values())
    known = dict.fromkeys((*old.values, *old.names))
    for section in sections:
        known |= dict.fromkeys(n for name, row in section.rows.items() for n in (name, *row))
    return replace(
        old,
        source=old.source if source is None else str(source),
        labels=old.labels if labels is None else _labels(labels),
        titles=old.titles if titles is None else tuple(map(from_caller, listed(titles))),
        symbols={**old.symbols, **_by_name(symbols, known, "symbols", as_symbol)},
        units={**old.units, **_by_name(units, known, "units", as_unit)},
        notes=tuple(Note("remark", (), n) if isinstance(n, str) else n for n in given),
        sections=sections,
    )


def _labels(labels: Any) -> tuple[tuple[str, ...], ...]:
    is_nested = isinstance(labels, tuple | list) and any(
        isinstance(e, tuple | list) for e in labels
    )
    pairs = labels if is_nested else [labels]
    if not all(isinstance(pair, tuple | list) and len(pair) in (2, 3) for pair in pairs):
        raise InputError(
            f'labels is {labels!r:.80}. Give two, as in ("Time (s)", "U (V)"), or a list with two '
            "for each panel."
        )
    return tuple(tuple(map(from_caller, pair)) for pair in pairs)


def _by_name(
    given: Any, known: Mapping[str, None], place: str, read: Callable[[str], str]
) -> dict[str, str]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(f'{place} is {given!r:.60}. Give a mapping, as in {{"tau": "s"}}.')
    found = {}
    for name, value in given.items():
        if name not in known:
            raise unknown_name(name, known, "parameter", place)
        text = value if isinstance(value, str) else _spelled(value)
        if not text.isprintable():
            raise InputError(
                f"{place}[{name!r}] is {text!r}, with a control character. Put an r before a "
                r'string with backslashes, as in r"\tau".'
            )
        found[name] = read(text) if text else ""
    return found


def _spelled(unit: Any) -> str:
    """A unit of Pint or Astropy in its short form."""
    if hasattr(unit, "dimensionality"):
        return f"{unit:~P}"
    return str(unit.to_string("unicode") if hasattr(unit, "to_string") else unit or "")
