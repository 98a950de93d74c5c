"""One seed gives the same numbers however the work is shared out, and however it is disturbed."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from cases import DECAY_START, DECAY_T, decay, five_points, opaque
from experiments import DECAY, EVENTS, LINE, RANGE, assert_identical, decay_cost

import talweg as tw
from talweg.present.progress import ProgressBar
from talweg.studies.fitter import Fitter, blank
from talweg.studies.schedule import _Done, _Plan
from talweg.studies.table import ResultTable

Y = decay(DECAY_T, **DECAY) + np.random.default_rng(1).normal(0, 0.1, (8000, 20))
Y[4000, 0] = np.nan


def local_decay():
    """A cost whose model no other process can import."""
    return decay_cost(model=lambda t, a, tau, c: a * np.exp(-t / tau) + c)


def events():
    return tw.Unbinned({"n": lambda x, tau: np.exp(-x / tau)}, EVENTS, RANGE)


def everything(executor):
    """The results of each call that takes an executor."""
    result, shared = tw.fit(five_points()), {"seed": 1, "executor": executor}
    tables = [
        tw.toys(local_decay(), 20_000, truth=DECAY, **shared),
        tw.toys(decay_cost(model=opaque(decay)), 20, truth=DECAY, **shared),
        tw.toys(events(), 2000, truth={"n": 200, "tau": 1}, **shared),
        tw.fit_each(tw.LeastSquares(decay, DECAY_T, Y, 0.1), DECAY_START, executor=executor),
        tw.fit(decay_cost(), DECAY_START).bootstrap(5000, **shared),
    ]
    numbers = [
        result.goodness(10_000, **shared),
        result.interval("b", method="toys", n=5000, **shared),
        result.upper_limit("b", method="toys", n=5000, **shared),
    ]
    return tables, numbers


@pytest.fixture(scope="module")
def on_one_thread():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TALWEG_THREADS", "1")
        return everything(None)


def assert_same_everything(found, expected):
    for fits, others in zip(found[0], expected[0], strict=True):
        assert len(fits) == len(others)
        assert_identical(fits, others)
        assert fits.messages == others.messages
    assert found[1] == expected[1]


def under_way(monkeypatch, pieces, action):
    """Have something happen once so many pieces are in. Gives a list that gathers their sizes."""
    advance, counts = ProgressBar.advance, []

    def advance_and_act(progress, count):
        advance(progress, count)
        if count:
            counts.append(count)
            if len(counts) == pieces:
                action()

    monkeypatch.setattr(ProgressBar, "advance", advance_and_act)
    return counts


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_two_threads(on_one_thread, monkeypatch):
    monkeypatch.setenv("TALWEG_THREADS", "2")
    assert_same_everything(everything(None), on_one_thread)


def test_a_pool_of_threads(on_one_thread):
    with ThreadPoolExecutor(3) as pool:
        assert_same_everything(everything(pool), on_one_thread)


def test_a_pool_of_processes(on_one_thread):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_same_everything(everything(pool), on_one_thread)


def test_a_dask_cluster(on_one_thread, cluster):
    assert_same_everything(everything(cluster), on_one_thread)


def test_a_dask_worker_that_dies_loses_nothing(cluster, monkeypatch):
    expected = tw.toys(local_decay(), 500_000, truth=DECAY, seed=2)
    address, process = next(iter(cluster.run(os.getpid).items()))
    counts = under_way(monkeypatch, 1, lambda: os.kill(process, signal.SIGTERM))
    found = tw.toys(local_decay(), 500_000, truth=DECAY, seed=2, executor=cluster)
    assert counts[0] < len(found) == len(expected)
    assert address not in cluster.nthreads()
    assert_identical(found, expected)


@pytest.mark.parametrize(("threads", "model"), [("1", decay), ("2", decay), ("2", opaque(decay))])
def test_ctrl_c_leaves_the_finished_toys(threads, model, monkeypatch):
    monkeypatch.setenv("TALWEG_THREADS", threads)
    counts = under_way(monkeypatch, 8, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt) as caught:
        tw.toys(decay_cost(model=model), 10_000_000, truth=DECAY, seed=3)
    partial = caught.value.result
    assert 0 < len(partial) <= sum(counts) < 10_000_000
    assert f"The first {len(partial):,} of 10,000,000" in caught.value.__notes__[0]
    assert f"{len(partial):,} converged" in str(partial)
    assert_identical(partial, tw.toys(decay_cost(model=model), len(partial), truth=DECAY, seed=3))


def test_ctrl_c_before_the_first_fit_leaves_none(monkeypatch):
    monkeypatch.setattr(Fitter, "__init__", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    for call in (
        lambda: tw.toys(decay_cost(), 10, truth=DECAY),
        lambda: tw.fit_each(tw.LeastSquares(decay, DECAY_T, Y[:2], 0.1), DECAY_START),
    ):
        with pytest.raises(KeyboardInterrupt) as caught:
            call()
        assert caught.value.result is None


@pytest.mark.parametrize(("seconds_a_fit", "most_pieces"), [(1e-6, 4), (5e-3, 200)])
def test_no_piece_holds_up_ctrl_c_for_a_second(seconds_a_fit, most_pieces):
    source = SimpleNamespace(count=10_000, grain=4096)
    plan, table, sizes = _Plan(source, 0.02, 1), ResultTable(source.count), []
    while plan.left:
        first, last = plan.take(1)
        done = _Done([blank([], last - first)], (last - first) * seconds_a_fit)
        sizes.append(plan.file(first, last, done, table))
    assert max(sizes) * seconds_a_fit < 0.5
    assert len(sizes) <= most_pieces


def test_a_model_that_cannot_be_sent_is_refused():
    lock = threading.Lock()

    def guarded(x, a, b):
        with lock:
            return a + b * x

    with ProcessPoolExecutor(1) as pool, pytest.raises(tw.InputError, match="cannot be sent"):
        tw.toys(five_points(model=guarded), 10, truth=LINE, executor=pool)
