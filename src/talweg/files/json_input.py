"""JSON from a file or from Python, read with the place of each fault, and its patches."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple
lazy import copy

import numpy as np
lazy import jsonpatch
lazy import jsonpointer

from talweg.arrays import Floats
from talweg.errors import InputError, unknown_name
from talweg.spelling import printable

MOST_BYTES, _MOST_COPIED = 100_000_000, 2_000_000
_LARGEST = 1e100  # so that squares and products stay finite
_NUMBERS = frozenset({int, float, np.float64})
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false"}


class Element(NamedTuple):
    """A value in a document. Reading it raises `InputError` if it is not as asked."""

    value: Any
    source: str
    path: str = ""
    """As a JSON pointer, such as ``/channels/0/name``."""

    @classmethod
    def read(cls, given: Any, name: str) -> Element:
        """From a path, or from a document that has been parsed already and is called ``name``."""
        if isinstance(given, dict | list):
            return cls(given, name)
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"{name} must be the path of a JSON file, not {given!r:.40}.")
        source = printable(os.fsdecode(given))
        try:
            with open(given, "rb") as file:
                is_large = os.fstat(file.fileno()).st_size > MOST_BYTES
                content = b"" if is_large else file.read(MOST_BYTES + 1)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"{source} cannot be read: {cause}. Check the path.") from None
        if is_large or len(content) > MOST_BYTES:
            raise InputError(f"{source} is larger than the limit of {MOST_BYTES // 10**6} MB.")
        try:
            return cls(json.loads(content), source)
        except (ValueError, RecursionError) as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise InputError(f"{source} is not valid JSON: {cause}.") from None

    @property
    def place(self) -> str:
        return f"{self.source}, at {self.path or 'the top'}"

    def refusal(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {printable(problem)}")

    def of(self, kind: type) -> Any:
        """The value, which must be a dict, a list, a str or a bool."""
        if not isinstance(self.value, kind):
            raise self.refusal(f"this must be {_KINDS[kind]}, not {_shown(self.value)}.")
        if isinstance(self.value, str) and _SURROGATE.search(self.value):
            raise self.refusal("this text is not valid Unicode.")
        return self.value

    def choice(self, known: Collection[str], kind: str) -> str:
        if self.of(str) not in known:
            raise InputError(printable(str(unknown_name(self.value[:80], known, kind, self.place))))
        return self.value  # type: ignore[no-any-return]

    def fields(self, *required: str, optional: Collection[str] | None = ()) -> list[Element]:
        """The required members of an object. With ``optional=None`` it may have any others."""
        members = self.of(dict)
        for key in required:
            if key not in members:
                raise self.refusal(f'"{key}" is missing.')
        if optional is not None and len(members) > len(required):
            for key in members:
                self._replace(value=key).choice([*required, *optional], "key")
        return [Element(members[key], self.source, f"{self.path}/{key}") for key in required]

    def get(self, key: str) -> Element | None:
        return self.fields(key, optional=None)[0] if key in self.of(dict) else None

    def items(self, fewest: int = 1) -> Iterator[Element]:
        if len(self.of(list)) < fewest:
            raise self.refusal("this list is empty.")
        return (Element(each, self.source, f"{self.path}/{j}") for j, each in enumerate(self.value))

    def number(self) -> float:
        if type(self.value) not in _NUMBERS or not -_LARGEST < self.value < _LARGEST:
            raise self.refusal(f"this must be a finite number, not {_shown(self.value)}.")
        return float(self.value)

    def numbers(self, count: int | None = None, reason: str = "") -> Floats:
        """A list of numbers. ``reason`` ends the sentence that says why there must be ``count``."""
        values = self.of(list)
        if count not in (None, len(values)):
            raise self.refusal(f"there are {len(values)} numbers here, and {reason}.")
        is_plain = values and _NUMBERS.issuperset(map(type, values))
        if not (is_plain and max(map(abs, values)) < _LARGEST and sum(values) * 0 == 0):
            values = [each.number() for each in self.items()]
        return np.array(values, float)

    def named(self, *required: str, optional: Collection[str] = ()) -> dict[str, list[Element]]:
        """For a list of objects with different names: each object, then its required members."""
        found: dict[str, list[Element]] = {}
        for each in self.items(0 if optional else 1):
            name, *members = each.fields("name", *required, optional=optional)
            if name.of(str) in found:
                raise name.refusal(f"{_shown(name.value)} stands twice in this list. Rename one.")
            found[name.value] = [each, *members]
        return found


def _shown(value: Any) -> str:
    if isinstance(value, dict | list) or (type(value) is int and abs(value) > _LARGEST):
        return _KINDS.get(type(value), "a number this large")
    return json.dumps(value, default=repr)[:40]


def patched(document: Element, patch: Element) -> Element:
    """A copy of a document, after the operations of a JSON Patch (RFC 6902)."""
    room = _MOST_COPIED
    try:
        value = json.loads(json.dumps(document.value))
    except TypeError, ValueError, RecursionError:
        raise document.refusal("this is not plain JSON, so it cannot be patched.") from None
    for operation in patch.items(0):
        for member in operation.fields("op", "path", optional=None):
            member.of(str)
        step: Mapping[str, Any] = operation.value
        try:
            if step["op"] == "copy":  # which can double a document with each operation
                room -= len(json.dumps(jsonpointer.resolve_pointer(value, step["from"])))
            if room > 0:
                value = jsonpatch.apply_patch(value, [copy.deepcopy(step)], in_place=True)
        except Exception as error:  # the library lets several kinds through
            raise operation.refusal(
                f"{step['op']:.20} at {step['path']:.80} fails ({error!s:.80}). Check that the "
                f"patch belongs to {document.source}."
            ) from None
        if room <= 0:
            raise operation.refusal(f"a patch may copy at most {_MOST_COPIED // 10**6} MB.")
    return Element(value, f"{document.source} as patched")
