"""The code for the operations between whole columns."""

from talweg.kernel.ir import LANES, Code, Value
from talweg.kernel.machine import cython_address

SEARCH = """
define internal double @search(ptr %table, i64 %length, double %value) #0 {
entry:
  br label %halve
halve:
  %low = phi i64 [0, %entry], [%next.low, %halve]
  %span = phi i64 [%length, %entry], [%next.span, %halve]
  %half = lshr i64 %span, 1
  %middle = add i64 %low, %half
  %at = getelementptr double, ptr %table, i64 %middle
  %there = load double, ptr %at
  %past = fcmp ule double %there, %value
  %next.low = select i1 %past, i64 %middle, i64 %low
  %next.span = sub i64 %span, %half
  %more = icmp sgt i64 %half, 0
  br i1 %more, label %halve, label %exit
exit:
  %last = zext i1 %past to i64
  %count = add i64 %low, %last
  %found = sitofp i64 %count to double
  ret double %found
}"""


def _position(index: Value, last: Value) -> Value:
    """A whole number from 0 to ``last``, whatever the index is, so that no read strays."""
    inside = (index > 0.0).choose((index < last).choose(index, last), 0.0)
    return index.code.value(f"fptosi {inside.typed} to {index.code.type('i64')}", "i64")


def last_row(code: Code, rows: str) -> Value:
    return code.value(f"sitofp i64 {rows} to double") - 1.0


def take(table: str, last: Value, index: Value) -> Value:
    """One load for each lane, which on most processors beats their instruction for a gather."""
    code = index.code
    return code.by_lane(
        lambda row: code.pure(f"load double, ptr {code.word(table, row)}"), _position(index, last)
    )


def search(table: str, rows: str, value: Value) -> Value:
    """By bisection without branches."""
    code = value.code
    code.declarations.add(SEARCH)
    return code.by_lane(
        lambda at: code.pure(f"call double @search(ptr {table}, i64 {rows}, double {at})"), value
    )


def scatter(code: Code, values: str, index: str, rows: str, totals: str, length: str) -> None:
    """Add each value to the total that its index names."""
    last = last_row(code, length)

    def add(row: str) -> None:
        place = code.word(totals, _position(code.load(code.word(index, row)), last).name)
        (code.load(place) + code.load(code.word(values, row))).store(place)

    code.repeat(rows, add)


def copy(code: Code, source: str, target: str, rows: str) -> None:
    size = code.pure(f"mul i64 {rows}, 8")
    code.effect(code.call("ptr", "memcpy", f"ptr {target}", f"ptr {source}", f"i64 {size}"))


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
