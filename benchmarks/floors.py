"""The time of a kernel for each point and pass, beside its floor: ``python -m benchmarks.floors``.

The floor is the longest of three times: the loop's vector operations at this core's rate of
multiplying, its divisions at its rate of dividing, and its data at the rate of reading memory. It
needs x86-64 with AVX2 or AVX-512.
"""

import ctypes
import os
import re
import timeit

import llvmlite.binding as llvm
import numpy as np

import talweg as tw
from benchmarks.rows import curves, likelihoods
from talweg.kernel.ir import LANES
from talweg.kernel.machine import MachineCode, module_text, processor

VECTOR, CHAINS = f"<{LANES} x double>", 16


def nanoseconds(function):
    return min(timeit.repeat(function, number=1, repeat=300)) * 1e9


def throughput(operation):
    """The time of one vector operation, from many that do not wait for each other."""
    phis = (
        f"%old{j} = phi {VECTOR} [splat (double {j + 1}.5), %entry], [%new{j}, %loop]"
        for j in range(CHAINS)
    )
    steps = (f"%new{j} = {operation} {VECTOR} %old{j}, %one" for j in range(CHAINS))
    stores = (f"store volatile {VECTOR} %new{j}, ptr %data, align 8" for j in range(CHAINS))
    lines = [
        "define void @spin(ptr %data) #0 {\nentry:",
        f"%one = load {VECTOR}, ptr %data, align 8\nbr label %loop\nloop:",
        "%left = phi i64 [10000, %entry], [%fewer, %loop]",
        *phis,
        *steps,
        "%fewer = sub i64 %left, 1\n%more = icmp ne i64 %fewer, 0",
        "br i1 %more, label %loop, label %exit\nexit:",
        *stores,
        "ret void\n}",
    ]
    code = MachineCode(module_text(lines, set()), "spin")
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.address)
    return nanoseconds(lambda: spin((ctypes.c_double * LANES)(*[1.0001] * LANES))) / 1e4 / CHAINS


def busiest_loop(kernel):
    """The instructions from the start of the longest loop to its end, without its rare branches."""
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(*processor(), opt=1)
    machine.set_asm_verbosity(True)
    assembly = machine.emit_assembly(llvm.parse_assembly(kernel.text))
    loops = re.findall(r"^(\.LBB\w+): +# %body\n(.*?\tj\w+\t\1\n)", assembly, re.S | re.M)
    return re.findall(r"^\t(\w+)\t(.*)", max((body for _, body in loops), key=len), re.M)


def main():
    os.environ["TALWEG_THREADS"] = "1"
    block, x = np.ones(3_000_000), np.linspace(0, 10, 1_000_000)
    product, quotient = throughput("fmul"), throughput("fdiv")
    byte = nanoseconds(lambda: block.view(np.int64).max()) / block.nbytes
    print(f"A product takes {product:.2f} ns, a quotient {quotient:.2f} ns; {1 / byte:.0f} GB/s\n")
    print("| Row | Operations | Divisions | Bytes | Floor | Measured |\n|---|--:|--:|--:|--:|--:|")
    peak = curves.simulate(curves.peak_on_line, x, (3, 5, 0.5, 1, 0.1), 0.2)
    events = tw.Unbinned(likelihoods.SHAPES, likelihoods.events(len(x)), likelihoods.RANGE)
    few = curves.decay_data(4000)
    for number, cost, start, form, size in (
        ("3", tw.LeastSquares(curves.peak_on_line, x, *peak), [3, 5, 0.5, 1, 0.1], "steps", 24),
        ("7, steps", events, likelihoods.extended_start(len(x)), "steps", 8),
        ("7, Hessian", events, likelihoods.extended_start(len(x)), "errors", 8),
        ("14, a long loop", tw.LeastSquares(curves.decay, *few), curves.DECAY_START, "steps", 0),
    ):
        estimate = tw.fit(cost, start).estimate
        routine = estimate.problem.form(form)
        loop = busiest_loop(routine.kernel)
        vectors = [  # how much of a vector of eight each instruction works on
            (name, 1.0 if "zmm" in operands else 0.5)
            for name, operands in loop
            if re.search("[yz]mm", operands) and not re.search("mov|broadcast", name)
        ]
        operations = sum(share for _, share in vectors)
        divisions = sum(share for name, share in vectors if "div" in name)
        floor = max(max(operations * product, divisions * quotient) / LANES, size * byte)
        took = nanoseconds(lambda r=routine, e=estimate: r.at(e.point)) / cost.size
        counts = " | ".join(f"{count:.0f}" for count in (operations, divisions, size))
        print(f"| {number} | {counts} | {floor:.2f} ns | {took:.2f} ns |")


if __name__ == "__main__":
    main()
