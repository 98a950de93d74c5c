"""Saving and loading results."""

import json
import math
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from cases import five_points
from numpy.testing import assert_allclose, assert_array_equal

import talweg as tw

# Written by version 0.1.0, and never to be written again: every later version must read it.
FORMAT_1 = Path(__file__).with_name("format_1.json")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.json"


def test_a_file_of_format_1():
    loaded = tw.load(FORMAT_1)
    assert (loaded.names, loaded.free, loaded.ndf) == (("a", "b", "c"), ("a", "b"), 3)
    assert_allclose(list(loaded.values.values()), [1.460139333253, 0.447730932477, 0])
    assert_allclose(list(loaded.errors.values()), [0.164461217693, 0.095164148546, 0])
    assert_allclose(
        [loaded.correlation[0, 1], loaded.chi2, loaded.pvalue],
        [-0.849577880473, 6.541629064061, 0.088035135122],
    )
    assert "Profile intervals" in str(loaded)


def undetermined():
    with pytest.warns(tw.FitWarning):
        return tw.fit(five_points(model="a + b + c*x"))


RESULTS = {
    "line": lambda: tw.fit(five_points()),
    "no uncertainties": lambda: tw.fit(five_points(None)),
    "roles": lambda: tw.fit(five_points(model="λ + b*x + c"), fixed={"c": 0.1}, tied={"b": "λ/3"}),
    "at a bound": lambda: tw.fit(five_points(), bounds={"b": (0.5, None)}),
    "penalty": lambda: tw.fit(five_points() + tw.Ridge(30, ["b"])),
    "events": lambda: tw.fit(tw.Unbinned(tw.shapes.exponential, [1, 2, 4], (0, math.inf))),
    "undetermined": undetermined,
}


@pytest.mark.parametrize("make", RESULTS.values(), ids=RESULTS)
def test_every_number_comes_back_exactly(make, path):
    result = make()
    result.save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    loaded = pickle.loads(pickle.dumps(tw.load(str(path))))
    for name in ("names", "values", "errors", "minimum", "chi2", "ndf", "pvalue", "notes"):
        assert getattr(loaded, name) == getattr(result, name), name
    assert_array_equal(loaded.covariance, result.covariance)
    assert_array_equal(loaded.correlation, result.correlation)
    assert str(loaded) == str(result)
    assert loaded.report("json") == path.read_text()


def test_a_loaded_result_propagates():
    loaded = tw.load(FORMAT_1)
    # At the weighted mean of x, the error is that of a weighted mean.
    error = np.sum(np.array([0.10, 0.30, 0.25, 0.50, 0.75]) ** -2) ** -0.5
    for rule in ("a + 1.468227424749*b + c", lambda a, b: a + 1.468227424749 * b):
        assert loaded.propagate(rule) == pytest.approx((2.117510167225, error))


def test_a_loaded_result_serves_as_a_prior():
    twice = tw.fit(five_points() + tw.Prior(tw.load(FORMAT_1)))
    once = tw.fit(five_points())
    assert twice.values == pytest.approx(once.values)
    assert_allclose(twice.covariance, once.covariance / 2)


def test_a_loaded_result_says_what_it_cannot_do():
    loaded = tw.load(FORMAT_1)
    with pytest.raises(tw.InputError, match="needs the data and the model"):
        loaded.interval("a")
    with pytest.raises(AttributeError, match="cannot be changed"):
        loaded.chi2 = 0
    assert "1.46" in loaded.report("html")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "has format 3, and this Talweg reads up to format 2"),
        ({"format": "1"}, "not a saved result"),
        ({"names": ["a"]}, "'names' must be the keys of parameters"),
        ({"covariance": [[1], [2], [3]]}, "3 numbers long"),
        ({"covariance": (-np.eye(3)).tolist()}, "0 or more"),
        ({"chi2": "six"}, "'chi2' must be a number"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(change, message, path):
    path.write_text(json.dumps(json.loads(FORMAT_1.read_text()) | change))
    with pytest.raises(tw.InputError, match=message):
        tw.load(path)


def test_any_entry_of_another_type_gives_a_message_or_a_report(path):
    def altered(item, other):
        yield other
        if isinstance(item, dict):
            for key in item:
                yield from ({**item, key: each} for each in altered(item[key], other))

    refused = 0
    for other in (None, "NaN", [], {}, -1, [[1]]):
        for document in altered(json.loads(FORMAT_1.read_text()), other):
            path.write_text(json.dumps(document))
            try:
                assert "a = " in str(tw.load(path))
            except tw.InputError:
                refused += 1
    assert refused > 100


@pytest.mark.parametrize("content", [b"", FORMAT_1.read_bytes()[:99], pickle.dumps({"format": 1})])
def test_what_is_not_json_is_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(tw.InputError, match="is not JSON"):
        tw.load(path)


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(tw.InputError, match="No space left"):
        tw.load(FORMAT_1).save(path)
    assert [each.read_text() for each in path.parent.iterdir()] == ["earlier"]
