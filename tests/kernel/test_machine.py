"""The same IR on other processors, and how long its machine code lives."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest
from graph.running import traced
from scipy import special

from talweg.kernel import machine, routine, threads
from talweg.kernel.routine import bind_nodes

X, POINT = np.linspace(0.1, 9, 37), np.array([0.7, 1.4])


def model(x, a, b):
    waves = np.sin(a * x) * np.arctan2(x, b) + np.tanh(b * x) + x % b
    peaks = special.erf(a * x) + special.voigt_profile(2 * x, a, b) + np.exp(-a * x)
    return waves + peaks + np.where(x > b, x**a, np.log1p(x)) + special.gammaln(b * x)


def rows_and_sum():
    node = traced(model, X, 2)
    return bind_nodes([node, node.graph.total(node, 1)])


@pytest.fixture
def compile_for(monkeypatch):
    def forget():
        machine.processor.cache_clear()
        routine._cache_slot.cache_clear()

    def choose(name):
        monkeypatch.setenv("TALWEG_CPU", name)
        forget()

    yield choose
    forget()


@pytest.mark.parametrize(("name", "needs"), [("haswell", "avx2"), ("x86-64", "sse2")])
def test_a_kernel_for_an_older_processor_is_right(compile_for, name, needs):
    if not llvm.get_host_cpu_features().get(needs):
        pytest.skip(f"this processor has no {needs}")
    compile_for(name)
    expected = model(X, *POINT)
    np.testing.assert_allclose(rows_and_sum().at(POINT), [*expected, expected.sum()], rtol=1e-14)
    assert machine.processor() == (name, "")


def test_the_ir_is_valid_and_compiles_for_64_bit_arm():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(opt=1)
    for text, instruction in [(rows_and_sum().kernel.text, "fmla"), (threads.RUNNER, "fadd")]:
        module = llvm.parse_assembly(text)
        module.verify()
        assert instruction in arm.emit_assembly(module)


def test_threads_that_compile_at_once_all_get_code_that_stays(monkeypatch):
    made, together, compile_ = weakref.WeakSet(), threading.Barrier(3), machine.MachineCode

    def racing(text, function):
        together.wait(60)
        made.add(code := compile_(text, function))
        return code

    monkeypatch.setattr(machine, "_permanent", {})
    monkeypatch.setattr(machine, "MachineCode", racing)
    with ThreadPoolExecutor(3) as pool:
        found = set(pool.map(machine.permanent_address, [threads.RUNNER] * 3, ["run"] * 3))
    assert found == {code.address for code in made}
    assert len(found) == 1


def test_code_that_nobody_holds_is_freed_by_the_next_compilation():
    machine.MachineCode(threads.RUNNER, "run")
    engine, context = machine._unused[-1]
    assert not engine.closed
    machine.MachineCode(threads.RUNNER, "run")
    assert engine.closed
    assert context.closed
