"""The lines of a text, found without making a string of each."""

import numpy as np
from numpy.typing import NDArray

# A choice: pieces of this many characters stay in the processor's cache.
_PIECE = 2**18


class Lines:
    """Line ``i + 1`` of an editor is item ``i``.

    A million separate strings would take longer to make than their numbers take to parse.
    """

    def __init__(self, text: str) -> None:
        breaks = [np.array([-1])]
        for start in range(0, len(text), _PIECE):
            # This encoding gives exactly one byte for each character.
            piece = text[start : start + _PIECE].encode("latin-1", "replace")
            breaks.append(start + np.flatnonzero(np.frombuffer(piece, np.uint8) == ord("\n")))
        self._text = text
        self._breaks = np.concatenate([*breaks, [len(text)]])

    def __len__(self) -> int:
        return len(self._breaks) - 1

    def __getitem__(self, index: int) -> str:
        return self._text[self._breaks.item(index) + 1 : self._breaks.item(index + 1)]

    def longest(self) -> int:
        """The length of the longest line."""
        return int(np.diff(self._breaks).max()) - 1

    def filled(self, span: range) -> tuple[str, NDArray[np.int64]]:
        """The lines in ``span`` that are not empty, as one text, and their indices."""
        breaks = self._breaks[span.start : span.stop + 1]
        indices = span.start + np.flatnonzero(np.diff(breaks) > 1)
        text = self._text[breaks[0] + 1 : breaks[-1]]
        if len(indices) < len(span):
            text = "\n".join(filter(None, text.split("\n")))
        return text, indices
