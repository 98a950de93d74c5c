"""The reader of workspaces: patches, and documents that are malformed."""

import copy
import hashlib
import json
import random
import warnings

import jsonpatch
import pytest

import talweg as tw
from benchmarks.workspaces import generated
from talweg.files import json_input

SPEC = generated(1, channels=3)
SIGNAL = "/channels/0/samples/0"
TOP = "/channels/0/samples/1"
NORMSYS = {"name": "a", "type": "normsys"}
SETTINGS = "/measurements/0/config/parameters"


def changed(path, value, op="replace"):
    return jsonpatch.apply_patch(SPEC, [{"op": op, "path": path, "value": value}])


def saved(folder, name, document):
    (folder / name).write_text(json.dumps(document), "utf-8")
    return folder / name


def signal_in(cost):
    return cost.yields(cost.starts)["region0"]["signal"].tolist()


def setting(heights):
    """A patch that gives the first signal these heights, and only its factor."""
    sample = SPEC["channels"][0]["samples"][0]
    value = sample | {"data": heights, "modifiers": sample["modifiers"][:1]}
    return [{"op": "replace", "path": SIGNAL, "value": value}]


def test_patches_apply_in_turn_and_leave_the_original(tmp_path):
    before, path = copy.deepcopy(SPEC), saved(tmp_path, "all.json", SPEC)
    first = saved(tmp_path, "first.json", setting([1, 2, 3, 4]))
    second = [{"op": "replace", "path": f"{SIGNAL}/data/1", "value": 7}]
    assert signal_in(tw.read_workspace(path, first)) == [1, 2, 3, 4]
    assert signal_in(tw.read_workspace(SPEC, [first, second])) == [1, 7, 3, 4]
    assert before == SPEC


def test_a_patch_set():
    digest = hashlib.sha256(json.dumps(SPEC, sort_keys=True).encode()).hexdigest()
    patches = [{"metadata": {"name": f"m{j}"}, "patch": setting([j] * 4)} for j in (1, 2)]
    patch_set = {"metadata": {"digests": {"sha256": digest}}, "patches": patches}
    assert signal_in(tw.read_workspace(SPEC, patch_set, signal="m2")) == [2] * 4
    with pytest.raises(tw.InputError, match="signal='m1'"):
        tw.read_workspace(SPEC, patch_set)
    with pytest.raises(tw.InputError, match="no patch 'm3'"):
        tw.read_workspace(SPEC, patch_set, signal="m3")
    with pytest.warns(tw.FitWarning, match="another workspace"):
        tw.read_workspace(generated(2, channels=3), patch_set, signal="m1")


def test_a_patch_that_fails_or_grows_without_end():
    with pytest.raises(tw.InputError, match="the patch, at /0: remove at /channels/9 fails"):
        tw.read_workspace(SPEC, [{"op": "remove", "path": "/channels/9"}])
    doubling = [{"op": "copy", "from": "/channels", "path": "/channels/0"}] * 60
    with pytest.raises(tw.InputError, match="may copy at most"):
        tw.read_workspace(SPEC, doubling)


def test_a_measurement_is_chosen_by_name():
    other = copy.deepcopy(SPEC["measurements"][0]) | {"name": "other"}
    other["config"]["poi"] = "k_top"
    spec = changed("/measurements/1", other, "add")
    assert tw.read_workspace(spec).poi == "mu"
    assert tw.read_workspace(spec, measurement="other").poi == "k_top"


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (f"{TOP}/modifiers/0/type", "normfactr", "type: there is no kind .* mean 'normfactor'"),
        (f"{TOP}/data", [1, 2], f"{TOP}/data: there are 2 numbers here, and /observations/0"),
        (f"{TOP}/data/2", "7", f"{TOP}/data/2: this must be a finite number"),
        (f"{TOP}/data/2", True, "not true"),
        (f"{TOP}/data/2", float("nan"), "not NaN"),
        (f"{TOP}/data/2", 10**400, "a number this large"),
        (f"{TOP}/name", "signal", "stands twice"),
        (f"{TOP}/modifiers/1/name", "mu", "cannot share its name with the normfactor"),
        (f"{TOP}/modifiers/0/name", "closure[0]", "clashes"),
        (f"{TOP}/modifiers/0", NORMSYS, '"data" is missing'),
        (f"{TOP}/modifiers/0", NORMSYS | {"data": {"lo": 0, "hi": 2}}, "lo: .* positive"),
        ("/observations/0/data/1", -1, "/observations/0/data/1: -1 is no count"),
        ("/observations/0/name", "elsewhere", "region0 has no data"),
        (SETTINGS, [], "lumi needs"),
        (f"{SETTINGS}/0/inits", [2.0], "outside the bounds"),
        (f"{SETTINGS}/0/sigmas", [0], "sigmas: this must be positive"),
        (f"{SETTINGS}/0", {"name": "lumi", "fixd": True}, "Did you mean 'fixed'"),
        ("/version", "2.0.0", "no version"),
    ],
)  # fmt: skip
def test_a_fault_is_named_with_its_path(path, value, message):
    with pytest.raises(tw.InputError, match=message):
        tw.read_workspace(changed(path, value))


def test_data_where_every_sample_is_empty():
    spec = copy.deepcopy(SPEC)
    for sample in spec["channels"][1]["samples"]:
        sample["data"][2] = 0
    with pytest.raises(tw.InputError, match=r"/observations/1/data/2: .* every sample is empty"):
        tw.read_workspace(spec)


@pytest.mark.parametrize(
    ("bins", "message"), [(1200, "limit of 3,000 param"), (10_001, "10,000 bins")]
)
def test_sizes_are_limited(bins, message):
    with pytest.raises(tw.InputError, match=message):
        tw.read_workspace(generated(0, 1, bins))


@pytest.mark.parametrize(
    "text", [b"", b"{", b"[" * 10**5, b"\xff\xfe\xfa", b"1" * 5000, b"3", b"[]"], ids=len
)
def test_a_file_that_is_no_workspace(tmp_path, text):
    (tmp_path / "bad.json").write_bytes(text)
    with pytest.raises(tw.InputError, match=r"bad\.json"):
        tw.read_workspace(tmp_path / "bad.json")


def test_a_file_that_is_missing_or_too_large(tmp_path, monkeypatch):
    with pytest.raises(tw.InputError, match="cannot be read"):
        tw.read_workspace(tmp_path)
    monkeypatch.setattr(json_input, "MOST_BYTES", 100)
    with pytest.raises(tw.InputError, match="larger than the limit"):
        tw.read_workspace(saved(tmp_path, "large.json", SPEC))


ODD = [
    None, True, 0, -1, 1e-300, 1e99, 1e308, 10**400, float("nan"), "", "mu", "lumi", "sys0", "a[0]",
    "\ud800", "$\\x$\n", "histosys", "normsys", "shapesys", "staterror", "shapefactor", [], [[]],
    [1], [0, 0, 0, 0], [[0, 1]], {}, {"name": "mu"},
]  # fmt: skip


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutated(document, generator):
    document = copy.deepcopy(document)
    for _ in range(generator.randint(1, 2)):
        if everywhere := list(places(document)):
            (owner, key), (other, other_key) = generator.choices(everywhere, k=2)
            owner[key] = copy.deepcopy(generator.choice([*ODD, *[other[other_key]] * 8]))
            if generator.random() < 0.15:
                del owner[key]
    return document


@pytest.mark.parametrize(("trials", "fitted"), [(300, 10)])
def test_any_damage_is_read_or_refused(trials, fitted):
    generator, read = random.Random(trials), 0
    patch = [
        *setting([1, 2, 3, 4]),
        {"op": "copy", "from": f"{TOP}/data", "path": f"{SIGNAL}/data"},
    ]
    for trial in range(trials):
        given = (SPEC, mutated(patch, generator)) if trial % 4 == 0 else [mutated(SPEC, generator)]
        try:
            cost = tw.read_workspace(*given)
            if (read := read + 1) <= fitted:
                with warnings.catch_warnings(action="ignore", category=tw.FitWarning):
                    str(tw.fit(cost))
        except (tw.InputError, tw.FitError) as refusal:
            str(refusal).encode()
    assert 0.05 * trials < read < 0.6 * trials
