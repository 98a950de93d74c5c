"""Stand-ins for SciPy's convolutions, filters, transforms and linear algebra."""

import functools
import math
from typing import Any

import numpy as np
lazy from scipy import fft, ndimage, signal

from talweg.graph.arrays.linear import linear_rule, multilinear, solved
from talweg.graph.arrays.traced import Arrays
from talweg.graph.symbols import concrete, varies
from talweg.models.library.language import bound, from_table

# A choice, near where an FFT becomes the quicker: the most products of a direct convolution.
_MOST_DIRECT = 200_000


def _convolve(arrays: Arrays, in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    a, b = (arrays.of(each) if varies(each) else np.asarray(concrete(each)) for each in (in1, in2))
    if a.ndim != 1 or b.ndim != 1 or complex in (a.dtype, b.dtype):
        return multilinear(
            arrays, [a, b], functools.partial(signal.convolve, mode=mode, method=method)
        )
    length = len(a) + len(b) - 1
    kept = {"full": length, "same": len(a), "valid": abs(len(a) - len(b)) + 1}[mode]
    part = slice((length - kept) // 2, (length - kept) // 2 + kept)
    if method == "direct" or len(a) * len(b) <= _MOST_DIRECT:
        return arrays.call(np.convolve, [a, b], {})[part]
    size = fft.next_fast_len(length, True)
    if varies(a) and varies(b):  # each transform then serves all the derivatives that need it
        return np.fft.irfft(np.fft.rfft(a, size) * np.fft.rfft(b, size), size)[part]
    moving, spectrum = (a, np.fft.rfft(b, size)) if varies(a) else (b, np.fft.rfft(a, size))

    def transposed(result: Any) -> Any:
        padded = np.fft.rfft(np.pad(result, (part.start, 0)), size)
        return np.fft.irfft(padded * spectrum.conj(), size)[:count]

    count = len(moving)
    return multilinear(
        arrays, [moving], lambda v: fft.irfft(fft.rfft(v, size) * spectrum, size)[part], transposed
    )


def _fftconvolve(arrays: Arrays, in1: Any, in2: Any, mode: str = "full") -> Any:
    return _convolve(arrays, in1, in2, mode, "fft")


def _lfilter(arrays: Arrays, b: Any, a: Any, x: Any) -> Any:
    """The y for which a * y = b * x, where * is a convolution cut to the length of x."""
    if not varies(a):
        a = concrete(a)
        return multilinear(arrays, [b, x], lambda b, x: signal.lfilter(b, a, x))
    if arrays.of(x).ndim != 1:
        raise TypeError
    b, a = (
        arrays.call(np.ravel, [each], {}) if varies(each) else np.ravel(each) for each in (b, a)
    )
    return solved(arrays, a, multilinear(arrays, [b, x], _truncated), _recursion, _truncated)


def _truncated(taps: Any, x: Any) -> Any:
    return np.convolve(taps, x)[: len(x)]


def _recursion(a: Any, x: Any) -> Any:
    return signal.lfilter([1.0], a, x)


def _gaussian_filter(
    arrays: Arrays,
    input: Any,
    sigma: Any,
    axis: int = -1,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
) -> Any:
    """A width that is fitted may grow to the length of the data. Beyond that the result is NaN."""
    if cval:
        raise TypeError
    if not varies(sigma):
        width = float(sigma)
        return multilinear(
            arrays,
            [input],
            lambda v: ndimage.gaussian_filter1d(v, width, axis, mode=mode, truncate=truncate),
        )
    reach = math.ceil(truncate * arrays.of(input).shape[axis])
    offsets, radius = np.arange(-reach, reach + 1.0), np.floor(truncate * sigma + 0.5)
    weights = np.where(abs(offsets) <= radius, np.exp(-0.5 * (offsets / sigma) ** 2), 0.0)

    def smoothed(values: Any, weights: Any) -> Any:
        used = reach - int(np.argmax(weights != 0))
        return ndimage.correlate1d(
            values, weights[reach - used : reach + used + 1], axis, mode=mode
        )

    found = multilinear(arrays, [input, weights], smoothed) / np.sum(weights)
    return np.where((sigma > 0) & (radius <= reach), found, math.nan)


def _gaussian_in_all(arrays: Arrays, input: Any, sigma: Any, **options: Any) -> Any:
    for axis in range(arrays.of(input).ndim):
        input = _gaussian_filter(
            arrays, input, sigma[axis] if np.ndim(sigma) else sigma, axis, **options
        )
    return input


def _sawtooth(_: Arrays, t: Any, width: Any = 1.0) -> Any:
    share = t % math.tau / math.tau
    return np.where(share < width, 2 * share / width - 1, (1 + width - 2 * share) / (1 - width))


_BY_NAME = from_table({
    "convolve": _convolve,
    "fftconvolve": _fftconvolve,
    "oaconvolve": _fftconvolve,
    "lfilter": _lfilter,
    "sawtooth": _sawtooth,
    "square": lambda _, t, duty=0.5: np.where(t % math.tau < duty * math.tau, 1.0, -1.0),
    "gaussian_filter1d": _gaussian_filter,
    "gaussian_filter": _gaussian_in_all,
    "solve": lambda arrays, a, b: arrays.call(np.linalg.solve, [a, b], {}),
    "lstsq": lambda arrays, a, b: arrays.call(np.linalg.lstsq, [a, b], {}),
    "inv": lambda arrays, a: arrays.call(np.linalg.inv, [a], {}),
})  # fmt: skip

_LINEAR = (
    "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 dct idct uniform_filter1d savgol_filter hilbert"
)
_BILINEAR = "convolve convolve1d correlate correlate1d convolve2d"


def stand_in(arrays: Arrays, real: Any) -> Any:
    name = getattr(real, "__name__", "")

    def rule(arrays: Arrays, first: Any, *rest: Any, **options: Any) -> Any:
        if options.get("cval") or options.get("fillvalue") or options.get("overwrite_x"):
            raise TypeError
        if name in _LINEAR.split():
            return linear_rule(real)(arrays, first, *rest, **options)
        other = rest[0] if rest else options.pop("weights", None)
        return multilinear(arrays, [first, other], lambda a, b: real(a, b, *rest[1:], **options))

    is_signals = name == "convolve" and real.__module__.startswith("scipy.signal")
    if name in f"{_LINEAR} {_BILINEAR}".split() and not is_signals:
        return bound(arrays, rule, real)
    return _BY_NAME(arrays, real)
