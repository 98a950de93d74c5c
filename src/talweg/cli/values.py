"""Read what is typed after a flag: numbers, ranges, assignments and conditions."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import talweg as tw
from talweg.cli.terminal import tell
from talweg.errors import unknown_name
lazy from talweg.optimize.methods import resolve


def names_in(formula: str) -> tuple[str, ...]:
    """A formula's variables and parameters, in order of appearance."""
    return tw.Custom(formula, "chi2").names


def evaluated(formula: str, *arguments: Any) -> Any:
    """A formula's value, for arguments in the order of `names_in`."""
    return tw.Custom(formula, "chi2").model(None, *arguments)


def spellings(column: str) -> list[str]:
    """What a formula may call a column: ``Kanal_A`` for ``Kanal A (V)``."""
    texts = (re.split(r"[(（\[/]", column)[0], column)
    words = (re.sub(r"\W+", "_", text).strip("_") for text in texts)
    return [word for word in dict.fromkeys(words) if word.isidentifier()]


def number(text: str, flag: str) -> float:
    """A number, or arithmetic such as ``pi/2``. A long time stamp stays an integer."""
    with suppress(ValueError):
        return int(text) if text.isdecimal() and 2**53 < int(text) < 2**63 else float(text)
    with suppress(tw.InputError):
        if "%" not in text and not names_in(text):
            return float(evaluated(text))
    raise tw.InputError(f"{flag}: {text!r} is not a number. Write one as 1.5 or 2e-3.")


def span(text: str, flag: str) -> tuple[float, float]:
    """``LOW:HIGH``, where a side that is left out is open."""
    ends = [end.strip() for end in text.split(":")]
    if len(ends) != 2:
        raise tw.InputError(f"{flag}: {text!r} is not a range. Write LOW:HIGH, as in 0:5 or 0:.")
    low = number(ends[0], flag) if ends[0] else -math.inf
    high = number(ends[1], flag) if ends[1] else math.inf
    if not low <= high:
        raise tw.InputError(f"{flag}: {text!r} leaves no room. Write the lower end first.")
    return low, high


def windows(texts: Iterable[str]) -> list[tuple[float, float]]:
    """Each ``--range``, in rising order."""
    found = sorted(span(text, "--range") for text in texts)
    for first, second in itertools.pairwise(found):
        if second[0] < first[1]:
            raise tw.InputError(
                f"--range: {first[0]:g}:{first[1]:g} and {second[0]:g}:{second[1]:g} overlap. Join "
                "them into one."
            )
    return found


def assignments(texts: Iterable[str], flag: str, example: str) -> dict[str, str]:
    """``a=1,b=2``, from each use of a flag."""
    found: dict[str, str] = {}
    for text in texts:
        for piece in pieces(text):
            name, sign, value = (part.strip() for part in piece.partition("="))
            if not (name and sign and value):
                mend = " Write 1.5, not 1,5." if piece[0].isdigit() else ""
                raise tw.InputError(f"{flag}: {piece!r} is not of the form {example}.{mend}")
            if name in found:
                raise tw.InputError(f"{flag}: {name} is given twice. Keep one.")
            found[name] = value
    return found


def numbers(texts: Iterable[str], flag: str) -> dict[str, float]:
    given = assignments(texts, flag, "a=1.5")
    return {name: number(value, f"{flag} {name}") for name, value in given.items()}


def bounds(texts: Iterable[str]) -> dict[str, tuple[float, float]]:
    given = assignments(texts, "--bounds", "a=0:5")
    return {name: span(value, f"--bounds {name}") for name, value in given.items()}


def measured(text: str, flag: str) -> tuple[float, float]:
    """``MEAN+-SIGMA``, where the sigma may be a percentage."""
    parts = re.split(r"\+/?-|±", text)
    if len(parts) != 2:
        raise tw.InputError(f"{flag}: {text!r} lacks its uncertainty. Write it as 2.2+-0.1.")
    mean, size = number(parts[0], flag), number(parts[1].removesuffix("%"), flag)
    return mean, abs(mean) * size / 100 if text.endswith("%") else size


def condition(text: str) -> tuple[str, bool]:
    """A constraint as a formula g, and True for g = 0 or False for g >= 0."""
    parts = re.split(r"(==?|[<>]=?)", text)
    if len(parts) != 3 or not all(part.strip() for part in parts):
        raise tw.InputError(
            f'--constraint: {text!r} needs two sides and one of =, <= and >=, as in "a + b = 1".'
        )
    left, relation, right = (part.strip() for part in parts)
    larger, smaller = (right, left) if relation[0] == "<" else (left, right)
    return f"({larger}) - ({smaller})", relation[0] == "="


def method(text: str) -> Any:
    """``NAME``, or ``NAME:SETTING=VALUE,...``."""
    name, _, rest = text.partition(":")
    if not rest:
        return name
    default: Any = resolve(name)
    known = [field.name for field in dataclasses.fields(default)]
    settings: dict[str, Any] = {}
    for key, word in assignments([rest], "--method", "rate=0.01").items():
        if key not in known:
            raise unknown_name(key, known, "setting", f"--method {name}")
        if word.isdecimal():
            settings[key] = int(word)
        else:
            settings[key] = word if word[0].isalpha() else number(word, f"--method {key}")
    return dataclasses.replace(default, **settings)


def mention_e(formula: str) -> None:
    if re.search(r"(?<![\w.])e\s*(\^|\*\*)", formula):
        tell("Note: e is a parameter. For the exponential function, write exp(...).")


def pieces(text: str) -> Iterator[str]:
    """The parts between commas, other than those inside brackets."""
    depth = first = 0
    for position, letter in enumerate(text + ","):
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and (depth <= 0 or position == len(text)):
            if piece := text[first:position].strip():
                yield piece
            first = position + 1
