"""The lines of a text, found without making a string of each."""

import numpy as np
from numpy.typing import NDArray

# A choice: pieces of this many bytes stay in the processor's cache.
_PIECE = 2**18


class Lines:
    """Line ``i + 1`` of an editor is item ``i``.

    A million separate strings would take longer to make than their numbers take to parse, and even
    one string would double the memory. So the text stays in UTF-8 until a part is asked for.
    """

    def __init__(self, content: bytes, most: float = np.inf) -> None:
        """Once there are more than ``most`` lines, the rest is left as one."""
        breaks, count, codes = [np.array([-1])], 0, np.frombuffer(content, np.uint8)
        for start in range(0, len(content), _PIECE):
            if count > most:
                break
            breaks.append(start + np.flatnonzero(codes[start : start + _PIECE] == ord("\n")))
            count += len(breaks[-1])
        self._content = content
        self._breaks = np.concatenate([*breaks, [len(content)]])

    def __len__(self) -> int:
        return len(self._breaks) - 1

    def __getitem__(self, index: int) -> str:
        return self._content[self._breaks.item(index) + 1 : self._breaks.item(index + 1)].decode()

    def longest(self) -> int:
        """The number of bytes in the longest line."""
        return int(np.diff(self._breaks).max()) - 1

    def not_empty(self, span: range) -> NDArray[np.int64]:
        """The indices of the lines in ``span`` that hold anything."""
        breaks = self._breaks[span.start : span.stop + 1]
        return span.start + np.flatnonzero(breaks[1:] - breaks[:-1] > 1)

    def filled(self, span: range) -> tuple[bytes, NDArray[np.int64]]:
        """The lines in ``span`` that are not empty, as one text, and their indices."""
        indices = self.not_empty(span)
        text = self._content[self._breaks[span.start] + 1 : self._breaks[span.stop]]
        if len(indices) < len(span):
            text = b"\n".join(filter(None, text.split(b"\n")))
        return text, indices
