"""Write a function of IR, outlining a long one so that its stack frame stays small.

LLVM keeps on the stack each value that finds no register, so a frame grows with its function, and
a thread may have no more than 128 KiB. A long function therefore becomes calls of short ones, which
hand their values on through one block of the heap.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Choices, in lines: the longest function that is left whole, and the length of a piece of any
# other. Their frames then take some tens of KiB at most.
_LONGEST, _PIECE = 2000, 1000

DECLARATIONS = frozenset({
    "declare ptr @malloc(i64)",
    "declare void @free(ptr)",
    "declare ptr @llvm.ptrmask.p0.i64(ptr, i64)",
})  # fmt: skip
"""What a module needs for these functions."""

_ALIGNMENT = 64  # the size of a vector
_NAME = r"%[\w.]+"
_TYPE = r"<\d+ x \w+>|(?<![\w.%@])(?:double|ptr|i\d+)\b"
_OPENING, _CLOSING = (".then:", ".again:", ".short:"), (".join:", ".done:")

Section = str | list[str]
"""The control flow that stays in the function, as text, or lines that run from first to last."""


class _Run(NamedTuple):
    """Lines that must stay together: an instruction, or a branch up to where it has joined."""

    piece: int
    """The function that it goes to, where 0 is the original one."""
    block: str
    """The label of the basic block in which it begins."""
    lines: list[str]


def define(name: str, arguments: str, reserved: list[str], sections: Sequence[Section]) -> str:
    """The text of a function that returns nothing. ``reserved`` holds its ``alloca`` lines."""
    if sum(len(section) for section in sections if isinstance(section, list)) <= _LONGEST:
        parts = [part if isinstance(part, str) else "\n".join(part) for part in sections]
        return _function(name, arguments, ["entry:", *reserved, *parts])
    runs = list(_runs(sections))
    heap = _Heap(reserved, runs)
    pieces: dict[int, list[str]] = {}
    extended = f"ptr %heap, {arguments}"
    main = [
        f"entry:\n%block = call ptr @malloc(i64 {heap.size + _ALIGNMENT})",
        f"%past = getelementptr i8, ptr %block, i64 {_ALIGNMENT}",
        f"%heap = call ptr @llvm.ptrmask.p0.i64(ptr %past, i64 -{_ALIGNMENT})",
    ]
    block = "entry"
    for run in runs:
        if not run.piece:
            if block != run.block:  # a phi may name the block in which the last piece ended
                main.append(f"br label %{run.block}\n{run.block}:")
            main += run.lines + heap.stores(run)
            block = _last_block(run.lines, run.block)
            continue
        if run.piece not in pieces:
            pieces[run.piece] = [f"{run.block}:"]
            main.append(f"call void {name}.{run.piece}({extended})")
        pieces[run.piece] += heap.loads(run) + run.lines + heap.stores(run)
        main += heap.returned(run)
    texts = [_function(f"{name}.{key}", extended, lines) for key, lines in pieces.items()]
    return "\n".join([*texts, _function(name, arguments, [*main, "call void @free(ptr %block)"])])


def _function(name: str, arguments: str, lines: list[str]) -> str:
    return "\n".join([f"define void {name}({arguments}) #0 {{", *lines, "ret void\n}"])


def _last_block(lines: list[str], first: str) -> str:
    return next((line[:-1] for line in reversed(lines) if line.endswith(":")), first)


def _runs(sections: Sequence[Section]) -> Iterator[_Run]:
    """The sections, cut wherever no branch is open, and shared out among pieces."""
    piece, run = 0, _Run(0, "entry", [])
    for section in [*sections, ""]:
        if isinstance(section, str):
            yield run
            run = _Run(0, _last_block(run.lines, run.block), section.splitlines())
            continue
        length, depth = _PIECE, 0
        for line in "\n".join(section).splitlines():
            if not (depth or line.endswith(":") or " = phi " in line):
                yield run
                piece, length = (piece + 1, 0) if length >= _PIECE else (piece, length)
                run = _Run(piece, _last_block(run.lines, run.block), [])
            run.lines.append(line)
            length += 1
            depth += line.endswith(_OPENING) - line.endswith(_CLOSING)


class _Heap:
    """A place for each ``alloca``, and for each value that is used outside its own piece."""

    def __init__(self, reserved: list[str], runs: list[_Run]) -> None:
        self.size = 0
        self._fetch: dict[str, str] = {}
        self._store: dict[str, str] = {}
        for line in reserved:
            name, kind, count = re.split(" = alloca |, i32 ", line)
            self._fetch[name] = f"{name} = {self._place(kind, int(count))}"
        homes = {
            line.partition(" ")[0]: (run.piece, line)
            for run in runs
            for line in run.lines
            if line[0] == "%"
        }
        self._wanted: dict[int, set[str]] = {run.piece: set() for run in runs}
        for run in runs:
            for name in re.findall(_NAME, " ".join(run.lines)):
                home, line = homes.get(name, (run.piece, ""))
                if home != run.piece and name not in self._fetch:
                    kind = _type_of(line)
                    place = f"{name}.at = {self._place(kind, 1)}"
                    self._fetch[name] = f"{place}\n{name} = load {kind}, ptr {name}.at"
                    self._store[name] = f"{place}\nstore {kind} {name}, ptr {name}.at"
                if name in self._fetch and (home != run.piece or not line):
                    self._wanted[run.piece].add(name)

    def _place(self, kind: str, count: int) -> str:
        width = _ALIGNMENT if kind[0] == "<" else 8
        offset = -(-self.size // width) * width
        self.size = offset + width * count
        return f"getelementptr i8, ptr %heap, i64 {offset}"

    def loads(self, run: _Run) -> list[str]:
        """The values from elsewhere that a run is the first of its piece to use."""
        wanted = self._wanted[run.piece]
        names = sorted(wanted.intersection(re.findall(_NAME, " ".join(run.lines))))
        wanted.difference_update(names)
        return [self._fetch[name] for name in names]

    def stores(self, run: _Run) -> list[str]:
        """The values of a run that are used elsewhere."""
        return [self._store[name] for name in _defined(run) if name in self._store]

    def returned(self, run: _Run) -> list[str]:
        """The values of a run that the original function uses, for it to load after the call."""
        return [self._fetch[name] for name in _defined(run) if name in self._wanted[0]]


def _defined(run: _Run) -> list[str]:
    return [line.partition(" ")[0] for line in run.lines if line[0] == "%"]


def _type_of(line: str) -> str:
    """The type of the value that a line defines."""
    operation, types = line.split()[2], re.findall(_TYPE, line)
    if operation in ("fcmp", "icmp"):
        return re.sub(r"double|i64", "i1", types[0])
    if operation == "select":
        return str(re.findall(_TYPE, line.partition(",")[2])[0])
    if operation in ("bitcast", "trunc", "fptosi", "sitofp"):
        return str(types[-1])
    if operation == "extractelement":
        return str(types[0]).split()[-1][:-1]
    return "ptr" if operation == "getelementptr" else str(types[0])
