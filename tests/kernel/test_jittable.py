"""Records are shared between CPython and compiled code."""

from talweg.kernel import switch
from talweg.kernel.jittable import Record, jittable, record


@record
class Tally(Record):
    count: int
    total: float


@jittable
def add(routines, tally, number):
    tally.count += 1
    tally.total += number


def test_a_solver_changes_a_record_in_place(speed):
    tally = Tally(total=0.25)
    for number in (1.5, 2.0):
        switch.run(add, (), tally, number)
    assert (tally.count, tally.total) == (2, 3.75)
