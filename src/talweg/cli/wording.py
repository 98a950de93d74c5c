"""The library's messages in the command's terms: flags for arguments, and lines for positions."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import talweg as tw

_OPTIONS = "start|bounds|fixed|tied|tolerance|method|constraints|cl|seed|shared|by"
_PHRASES: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r'\b\w+="[^"]*" / (?=--)|\b\w+ / (?=--)', ""),
    (rf"\b({_OPTIONS})\['(\w+)'\]", r"--\1 \2"),
    (rf"^({_OPTIONS})(?=:| is )", r"--\1"),
    (r"^(?:fit|minimize): (?=there is no method)", "--method: "),
    (r"^(?:--)?constraints(?:\[\d+\])?", "--constraint"),
    (r"\bconstraints\[(\d+)\]", lambda found: f"number {int(found[1]) + 1}"),
    (r"^x0:", "--start:"),
    (r"^upper_limit:", "--limit:"),
    (
        r"^(expected_limits|significance|impacts|plot_limit)\b",
        lambda f: f"--{f[1].replace('_', '-')}",
    ),
    (r"as with signal='(.*)'", r"as with --signal \1"),
    (r"Fit with bounds=\{'(.*)': \(0, None\)\}", r"Give --bounds \1=0:"),
    (r"^(band|invert):", r"--\1:"),
    (r"^rank:", "--rival:"),
    (r"^interval:", "--derive:"),
    (r"within=\(low, high\)", "--within LOW:HIGH"),
    (r"(?<=--invert: )(.*)Give it as yerr", r"\1Give it as Y+-ERROR"),
    (r"(?<=--band: )(.*)Give it as yerr", r"\1Leave out --observation"),
    (r"^propagate:", "--derive:"),
    (r"^peaks: count", "--peak-count"),
    (r"^peaks: at\b", "--at"),
    (r"^peaks:(?= the shape| both| \w+ has no peak)", "--peaks:"),
    (r"^peaks:(?= there is no)", "--shared:"),
    (r"^peaks:", "--peak-table:"),
    (r"^(symbol|unit)s(?=[:\[])", r"--\1"),
    (r"tw\.peaks a count or positions", "--peak-count or --at"),
    (r"positions as at=\[\.\.\.\]", "positions with --at"),
    (r"\btw\.peaks\b", "--peaks"),
    (r"\btw\.shapes\.", ""),
    (r", as in cost\.plot\(.*", " with --start."),
    (r"Give annotated the titles of each", "Give a --title for each"),
    (r"^Prior:", "--prior:"),
    (r"^max_iterations", "--max-iterations"),
    (r"\bcl=", "--cl "),
    (r"\bmethod='([\w-]+)'", r"--method \1"),
    (r" That fit is this error's \.result\.", ""),
    (r"\bloss='([\w-]+)'", r"--loss \1"),
    (r"Write fixed=\{'(\w+)': 0\}", r"Write --fixed \1=0"),
    (r"with fixed=\.", "with --fixed."),
    (r"Give \(low, high\)", "Give LOW:HIGH"),
    (
        r"(?<=Give )yerr\b|(?<=Give it )yerr\b|(?<=into )yerr\b|^[xy]err(?=:| works| is )",
        r"--\g<0>",
    ),
    (r"(other start values|start elsewhere)\b", r"\1 (--start)"),
    (r"Fit again from (\S+=.*)\.$", r'Fit again with --start "\1".'),
    (r"result\.goodness\(\) finds", "--toys 1000 finds"),
    (r"use tw\.LeastSquares, or tw\.Binned with variances", "leave out --counts and give --yerr"),
    (r"each bin's sum of squared weights as variances", "each bin's error with --yerr"),
    (r"tw\.Uncertainty\(size\) \+ \.\.\.", "a further --yerr without :correlated."),
    (r"tw\.Uncertainty\(size, correlation=1\)", "--yerr SIZE:correlated"),
    (r"^Fits:", "Fits of the toys:"),
    (r"(?= scatters .* as its error says)|(?= comes out (high|low), by)", ", in the toys,"),
    (r' Check its interval with method="toys"\.', ""),
    (r", or mask them with np\.ma\.masked_invalid", ""),
    (r"(?<=from all of them), or give the model as a function", " in the file"),
    (r"use a robust loss", "use a robust --loss"),
    (r"tw\.Counts", "--counts"),
    (r"a tw\.Prior", "a --prior"),
    (
        r'give a mapping such as \{"signal": peak.*',
        "name each shape, as in --model signal=gauss --model background=exponential.",
    ),
    (r"Bound its parameters, or use shapes\.bernstein", "Give its parameters --bounds"),
)


def in_own_terms(message: str) -> str:
    for pattern, replacement in _PHRASES:
        message = re.sub(pattern, replacement, message)
    return message


def by_line(note: str, lines: Sequence[int]) -> str:
    """A note that names a point by its line in the file."""
    return re.sub(r"^Point (\d+)", lambda found: f"The point in line {lines[int(found[1])]}", note)


def by_name(message: str, names: Sequence[str]) -> str:
    """A minimiser's message, which knows its variables only as a vector."""
    message = re.sub(r"the variable at position (\d+)", lambda found: names[int(found[1])], message)
    return message.replace(" at x = [", f" at [{', '.join(names)}] = [")


@contextmanager
def placed_in(source: str, lines: Sequence[int]) -> Iterator[None]:
    """Within this, an error that names a point names its line in the file instead."""
    try:
        yield
    except tw.InputError as error:
        message = re.sub(
            r"^([xy]err|y|counts|variances|weights|passed|total)\[(\d+)\]",
            lambda found: f"{source}, line {lines[int(found[2])]}: {found[1]}",
            str(error),
        )
        message = re.sub(
            r"\b(at|of) point (\d+)",
            lambda found: f"in line {lines[int(found[2])]} of {source}",
            message,
        )
        raise tw.InputError(message) from None
