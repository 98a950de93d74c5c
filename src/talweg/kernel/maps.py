"""The code for the two linear maps between columns."""

from talweg.kernel.ir import LANES, Code
from talweg.kernel.machine import cython_address


def whiten(code: Code, factor: str, columns: list[str], rows: str) -> None:
    """Solve L z = column in place, for adjacent columns, with one call of BLAS."""

    def by_reference(kind: str, value: object) -> str:
        cell = code.reserve(kind)
        code.lines.append(f"store {kind} {value}, ptr {cell}")
        return cell

    size = by_reference("i32", code.pure(f"trunc i64 {rows} to i32"))
    # From the left, lower, not transposed, and with a diagonal that is not all ones.
    flags = [by_reference("i8", ord(letter)) for letter in "LLNN"]
    count, one = by_reference("i32", len(columns)), by_reference("double", "1.0")
    arguments = ", ".join(
        f"ptr {a}" for a in (*flags, size, count, one, factor, size, columns[0], size)
    )
    solve = cython_address("scipy.linalg.cython_blas", "dtrsm")
    code.lines.append(f"call void inttoptr (i64 {solve} to ptr)({arguments})")


def bin_totals(code: Code, offsets: str, columns: list[str], totals: list[str], bins: str) -> str:
    """Sum each column between neighbouring offsets, which are multiples of the vector width.

    Writes the calls, and returns the function that they call.
    """
    name, vector = f"@totals.{code.fresh()}", f"<{LANES} x double>"
    for column, total in zip(columns, totals, strict=True):
        code.lines.append(f"call void {name}(ptr {offsets}, i64 {bins}, ptr {column}, ptr {total})")
    reduced = code.call(
        "double", f"llvm.vector.reduce.fadd.v{LANES}f64", "double -0.0", f"{vector} %new"
    )
    return f"""
define internal void {name}(ptr %offsets, i64 %bins, ptr %column, ptr %totals) #0 {{
entry:
  br label %open
open:
  %bin = phi i64 [0, %entry], [%next.bin, %close]
  %begin = phi i64 [0, %entry], [%end, %close]
  %next.bin = add i64 %bin, 1
  %end.at = getelementptr i64, ptr %offsets, i64 %next.bin
  %end = load i64, ptr %end.at
  br label %add
add:
  %row = phi i64 [%begin, %open], [%next.row, %add]
  %old = phi {vector} [zeroinitializer, %open], [%new, %add]
  %rows.at = getelementptr double, ptr %column, i64 %row
  %rows = load {vector}, ptr %rows.at, align 8
  %new = fadd {vector} %old, %rows
  %next.row = add i64 %row, {LANES}
  %more.rows = icmp slt i64 %next.row, %end
  br i1 %more.rows, label %add, label %close
close:
  %total = {reduced.replace("call", "call reassoc", 1)}
  %total.at = getelementptr double, ptr %totals, i64 %bin
  store double %total, ptr %total.at
  %more.bins = icmp slt i64 %next.bin, %bins
  br i1 %more.bins, label %open, label %exit
exit:
  ret void
}}"""
