"""Control the steps of an integration, and carry it across the jumps of its right-hand side.

Each comparison in the equations is a mode, which is held during a step, so that they are smooth.
The step is cut where a mode should change. There the sensitivities jump by the change of the rates
times the shift of that time (Galán, Feehery and Barton, Appl. Numer. Math. 31, 1999).
"""

import math

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import allocating, call, jittable
from talweg.kernel.odes.dormand_prince import explicit_curve, explicit_step, stiffness
from talweg.kernel.odes.radau import implicit_curve, implicit_step
from talweg.kernel.odes.state import EXPLODED, Equations, Settings, Work, interpolate, rates_at

# Choices: the share of the largest state below which an error is judged absolutely, and how much
# rougher than the states their sensitivities may be.
_NEGLIGIBLE, _ROUGHER = 1e-4, 100.0
# Explicit steps end at a stiffness of 3.3. At a tight tolerance a fast mode holds them well below.
_STIFF, _STIFF_STEPS = 1.0, 30


@jittable
def _weigh(work: Work, settings: Settings, h: float, peaks: Floats) -> None:
    """``peaks`` keeps the largest size so far in each block of Y."""
    n, y, slopes = settings.states, work.y, work.slopes
    for block in range(len(peaks)):
        peak = peaks[block]
        for i in range(block * n, block * n + n):
            peak = max(peak, abs(y[i]))
        peaks[block] = peak
        for i in range(block * n, block * n + n):
            peak = max(peak, abs(h * slopes[0, i]))
        relative = settings.relative * (_ROUGHER if block else 1.0)
        if block:
            peak = max(peak, peaks[0] / (abs(work.x[block]) or 1.0))
        floor = relative * _NEGLIGIBLE * peak
        floor = floor if block else min(floor, settings.absolute)
        for i in range(block * n, block * n + n):
            work.weights[i] = 1 / (relative * abs(y[i]) + floor)


@jittable
def _changed_mode(equations: Equations, work: Work, t: float, found: Floats, count: int) -> int:
    """The first mode that is wrong at the trial state, or -1."""
    work.x[0] = t
    call(equations.switches, work.x, found)
    for k in range(count):
        if abs(found[k] - work.x[len(work.x) - count + k]) > 0:
            return k
    return -1


@jittable
def _set_modes(equations: Equations, work: Work, t: float, found: Floats, count: int) -> None:
    """One may depend on another, so this takes several rounds."""
    for _ in range(count):
        if _changed_mode(equations, work, t, found, count) < 0:
            break
        for k in range(count):
            work.x[len(work.x) - count + k] = found[k]


@jittable
def _try_share(work: Work, share: float) -> None:
    for i in range(len(work.y)):
        work.trial[i] = interpolate(work.curve, share, i)


@jittable
def _switch(
    equations: Equations, work: Work, settings: Settings, t: float, h: float, found: Floats
) -> float:
    """Move the trial state just past the first change of a mode; return the share of the step."""
    low, high, count, n = 0.0, 1.0, settings.modes, settings.states
    for _ in range(44):
        middle = (low + high) / 2
        _try_share(work, middle)
        is_past = _changed_mode(equations, work, t + middle * h, found, count) >= 0
        low, high = (low, middle) if is_past else (middle, high)
    _try_share(work, high)
    t, inputs, shifts = t + high * h, len(work.y) // n - 1, work.slopes[1]
    mode = max(_changed_mode(equations, work, t, found, count), 0)
    for j in range(inputs):
        shifts[j] = found[count + mode * inputs + j]
    rates_at(equations, work, t, work.slopes[2])
    _set_modes(equations, work, t, found, count)
    rates_at(equations, work, t, work.slopes[3])
    for j in range(inputs):
        for i in range(n):
            jump = (work.slopes[2, i] - work.slopes[3, i]) * shifts[j]
            work.trial[(j + 1) * n + i] += jump if math.isfinite(jump) else 0.0
    rates_at(equations, work, t, work.slopes[6])
    return high


@allocating
def integrate(
    equations: Equations, inputs: Floats, times: Floats, settings: Settings, out: Floats
) -> int:
    """Fill ``out`` (N, times) as far as that succeeds; return the number of steps.

    The times must not fall. The steps are explicit until the equations prove stiff.
    """
    n, m, modes = settings.states, len(inputs), settings.modes
    size = n * (m + 1)
    x, rows = np.zeros(1 + m + size + modes), np.zeros((17, size))
    matrices, residuals = np.zeros((2, n, n), np.complex128), np.zeros((2, n), np.complex128)
    work = Work(
        x,
        x[1 + m : 1 + m + size],
        rows[0],
        rows[1:8],
        rows[8],
        rows[9:14],
        rows[14:],
        np.zeros(n * n),
        matrices,
        residuals,
    )
    found, peaks, t, end = np.zeros(modes * (m + 1) + 1), np.zeros(m + 1), settings.start, times[-1]
    for j in range(m):
        x[1 + j] = inputs[j]
    call(equations.initial, x, work.y)
    for i in range(size):
        work.trial[i] = work.curve[0, i] = work.y[i]
    _set_modes(equations, work, t, found, modes)
    rates_at(equations, work, t, work.slopes[0])
    h, last, done, stiff, steps = 1e-3 * (end - t) / len(times), 0.0, 0, 0, 0
    for i in range(n):
        peaks[0] = max(peaks[0], abs(work.y[i]))
    peaks[0] = peaks[0] or settings.absolute / _NEGLIGIBLE  # a solution from 0 has no scale yet
    ceiling = EXPLODED * max(peaks[0], 1.0)
    while done < len(times) and times[done] <= t:
        for i in range(size):
            out[i, done] = work.y[i]
        done += 1
    while done < len(times) and steps < settings.most_steps and t + h > t and peaks[0] < ceiling:
        h, steps, is_stiff = min(h, settings.longest_step), steps + 1, stiff >= _STIFF_STEPS
        is_last = t + h >= end
        h = end - t if is_last else h
        _weigh(work, settings, h, peaks)
        error = (
            implicit_step(equations, work, settings.band, t, h, last)
            if is_stiff
            else explicit_step(equations, work, t, h)
        )
        factor = 0.9 * (error + 1e-10) ** (-0.25 if is_stiff else -0.2) if error == error else 0.0
        if error <= 1:
            if is_stiff:
                implicit_curve(work)
            else:
                explicit_curve(work, h)
                stiff = max(stiff + (1 if stiffness(work, n) > _STIFF else -1), 0)
            reached, last = end if is_last else t + h, h
            if modes and _changed_mode(equations, work, reached, found, modes) >= 0:
                reached, last = t + h * _switch(equations, work, settings, t, h, found), 0.0
            while done < len(times) and times[done] <= reached:
                for i in range(size):
                    out[i, done] = interpolate(work.curve, (times[done] - t) / h, i)
                done += 1
            t = reached
            for i in range(size):
                work.y[i], work.slopes[0, i] = work.trial[i], work.slopes[6, i]
        h *= min(max(factor, 0.2), 8.0)
    return steps
