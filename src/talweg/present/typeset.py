"""Mathematics between dollar signs, which only the caller's own labels may hold."""

import re
from collections.abc import Callable

from talweg.diagnostics.summary import Summary
from talweg.elements import split
from talweg.spelling import greek_name

_MATHEMATICS = re.compile(r"(?<!\\)\$(.+?)(?<!\\)\$")
_POWER = re.compile(r"(?:\^|\*\*)(?:\{([^{}]*)\}|\(([^()]*)\)|([-+]?\d+(?:\.\d+)?))")
_SCRIPT = re.compile(r"([_^])(?:\{([^{}]*)\}|(.))")
_GREEK = {
    name: letter
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
    if (name := greek_name(letter)) is not None
}
_STYLES = ("mathrm", "mathit", "mathbf", "mathcal", "text", "rm", "bar", "hat", "tilde", "vec")
_SIGNS = {"circ": "°", "cdot": "·", "times": "×", "pm": "±", "infty": "∞", "hbar": "ħ", "AA": "Å"}
_SIGNS |= {"ell": "ℓ", "prime": "′", "odot": "⊙", "sqrt": "√", "%": "%", ",": " ", " ": " "}
_SIGNS |= _GREEK | {f"var{name}": _GREEK[name] for name in ("epsilon", "phi", "theta", "rho")}
_SIGNS |= dict.fromkeys(_STYLES, "")
_COMMAND = re.compile(r"\\(?:([A-Za-z]+) ?|(.))")
_RAISED = str.maketrans("0123456789+-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻")
_LOWERED = str.maketrans("0123456789+-", "₀₁₂₃₄₅₆₇₈₉₊₋")


class Typeset(str):
    """Text in which ``$...$`` is mathematics. Any other string is shown letter for letter."""

    def written(self, text: Callable[[str], str], mathematics: Callable[[str], str]) -> str:
        pieces = enumerate(_MATHEMATICS.split(self))
        return "".join(mathematics(p) if j % 2 else text(p.replace(r"\$", "$")) for j, p in pieces)


class Verbatim(str):
    """Text from a file, which stays text even where it is passed as a label."""


def from_caller(text: object) -> str:
    """A label, which may hold mathematics unless it is `Verbatim`."""
    return text if isinstance(text, Verbatim) else Typeset(text or "")


def joined(*pieces: str) -> str:
    """The pieces in a row, of which only the `Typeset` ones hold mathematics."""
    if not any(isinstance(piece, Typeset) for piece in pieces):
        return "".join(pieces)
    return Typeset("".join(p if isinstance(p, Typeset) else p.replace("$", r"\$") for p in pieces))


def as_symbol(text: str) -> Typeset:
    r"""``\tau`` or ``$\tau$``."""
    return Typeset(text if "$" in text else f"${text}$")


def as_unit(text: str) -> str:
    r"""``m/s^2``, ``k\Omega`` or ``$\mu$s``, upright but for Greek letters."""
    if "$" in text or isinstance(text, Verbatim):
        return from_caller(text)
    if "\\" in text:
        return Typeset(rf"$\mathrm{{{text}}}$")
    return Typeset(_POWER.sub(lambda power: f"$^{{{power[power.lastindex or 0]}}}$", text))


def symbol(summary: Summary, name: str, guesses: bool = False) -> str:
    r"""A parameter's symbol, or else its name. With ``guesses``, ``tau1`` becomes ``\tau_1``."""
    array, index = split(name)
    found = _trusted(summary.symbols.get(name) or summary.symbols.get(array) or "")
    parts = re.fullmatch(r"([A-Za-z]+?)(?:_?([0-9]+)|_([A-Za-z0-9]+))?", array)
    if not found and guesses and parts and (parts[1] in _GREEK or len(parts[1]) == 1):
        lower = parts[2] or (parts[3] and rf"\mathrm{{{parts[3]}}}")
        found = as_symbol("\\" * (parts[1] in _GREEK) + parts[1] + f"_{{{lower}}}" * bool(lower))
    if not found or index is None or name in summary.symbols:
        return found or name
    lower = name[len(array) + 1 : -1]
    if isinstance(found, Typeset) and (whole := re.fullmatch(r"\$([^$]*)\$", found)):
        return Typeset(f"${{{whole[1]}}}_{{{lower}}}$")
    return joined(found, f"[{lower}]")


def unit(summary: Summary, name: str) -> str:
    return _trusted(summary.units.get(name) or summary.units.get(split(name)[0]) or "")


def with_unit(label: str, unit: str) -> str:
    return joined(label, " (", unit, ")") if unit else label


def _trusted(text: str) -> str:
    """A saved symbol or unit is mathematics again if it has only signs, and nothing that acts."""
    if type(text) is not str or "$" not in text:
        return text
    bare = _COMMAND.sub(lambda c: "" if (c[1] or c[2]) in _SIGNS else "\\", text)
    formulas = " ".join(_MATHEMATICS.findall(bare))
    is_harmless = re.fullmatch(r"[\w ^{}()/.,+'-]*", formulas) and "^^" not in formulas
    nested = formulas
    while (inner := re.sub(r"\{[^{}]*\}", "", nested)) != nested:
        nested = inner
    return Typeset(text) if is_harmless and not set("{}") & set(nested) else text


def in_unicode(
    formula: str, escape: Callable[[str], str], script: Callable[[str, str], str] | None = None
) -> str:
    """Simple mathematics as letters. ``script`` writes what follows a ``^`` or a ``_``."""
    text = _COMMAND.sub(lambda found: _SIGNS.get(found[1] or found[2], found[0]), formula)
    text = re.sub(r"\^(°|\{°\})", "°", text)
    while (bare := re.sub(r"(?<![_^])\{([^{}]*)\}", r"\1", text)) != text:
        text = bare
    written, end = list[str](), 0
    for found in _SCRIPT.finditer(text):
        inner = found[3] or found[2]
        lifted = script(found[1], escape(inner)) if script else escape(_script(found[1], inner))
        written += escape(text[end : found.start()]), lifted
        end = found.end()
    return "".join([*written, escape(text[end:])])


def _script(sign: str, text: str) -> str:
    lifted = text.translate(_RAISED if sign == "^" else _LOWERED)
    return sign + text if any(letter.isascii() for letter in lifted) else lifted
