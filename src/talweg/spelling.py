"""Text that can be printed whatever the encoding of standard output."""

import codecs
import sys
import unicodedata

_SPELLINGS = {"±": "+/-", "×": "x", "²": "^2", "−": "-", "µ": "u", "°": "deg", "–": "-"}


def printable(text: str) -> str:
    """The text with whatever standard output cannot encode spelled in ASCII."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "talweg-spelled").decode(encoding)


def _spelled(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    letter = error.object[error.start]
    return _SPELLINGS.get(letter) or greek_name(letter) or ascii(letter)[1:-1], error.start + 1


codecs.register_error("talweg-spelled", _spelled)


def greek_name(letter: str) -> str | None:
    """``lambda`` for λ and ``Gamma`` for Γ."""
    match unicodedata.name(letter, "").replace("LAMDA", "LAMBDA").split():
        case ["GREEK", size, "LETTER", name]:
            return name.title() if size == "CAPITAL" else name.lower()
    return None
