"""Old names of the members of `Status`."""

from talweg.optimize.status import Status

CONVERGED, BUDGET, STALLED = Status.CONVERGED, Status.SPENT, Status.STALLED
NOT_FINITE, INFEASIBLE = Status.NOT_FINITE, Status.INFEASIBLE
REASONS = {status: (status.word, status.reason) for status in Status if status < Status.RUNNING}
