"""Conversions that no trace can follow, for tests that need an opaque model."""

import numpy as np


def number(value):
    return float.__float__(np.float64(value))


def numbers(values):
    return np.asarray(memoryview(np.ascontiguousarray(values, float)))
