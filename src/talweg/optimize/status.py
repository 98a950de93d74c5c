"""Why a solver stopped."""

from enum import IntEnum


class Status(IntEnum):
    """What every solver returns, interpreted or compiled."""

    CONVERGED = 0
    NOT_FINITE = 1
    STALLED = 2
    SPENT = 3  # the budget of iterations
    ILL_CONDITIONED = 4  # the normal equations are singular, where QR may still work
    UNSETTLED = 5  # the outer iterations of a reweighted fit did not converge
    DIVERGED = 6
    UNBOUNDED = 7
    ASYMPTOTE = 8
    SADDLE = 9
    PLATEAU = 10
    EDGE = 11
    SINGULAR = 12
    INFEASIBLE = 13
    IRREGULAR = 14

    # Between a local method and its driver, which checks the point and gives one of the above.
    RUNNING = 15
    SMALL_STEP = 16
    NO_PROGRESS = 17

    @property
    def word(self) -> str:
        """Its public name, as in `Minimum.status`."""
        return _WORDS.get(self) or self.name.lower().replace("_", "-")

    @property
    def reason(self) -> str:
        """What happened and what to do, as the rest of a sentence whose subject is the method."""
        return _REASONS[self]


_WORDS = {Status.SPENT: "budget", Status.PLATEAU: "flat"}

_REASONS = {
    Status.CONVERGED: ("converged"),
    Status.SPENT: (
        "spent its budget of iterations before it reached a minimum. Raise max_iterations, or use"
        " a method that needs fewer"
    ),
    Status.DIVERGED: (
        "diverged: its steps are too long and carried it uphill. Lower the rate, or use a method "
        "that chooses its own steps"
    ),
    Status.UNBOUNDED: ("found the function unbounded below. Check its sign, or give bounds"),
    Status.ASYMPTOTE: (
        "found no minimum: the function levels off as x grows unbounded. Start elsewhere, or give"
        " bounds"
    ),
    Status.SADDLE: (
        "came to rest at a saddle point or a maximum, not at a minimum. Start elsewhere, or use "
        "method='auto', which leaves such points"
    ),
    Status.STALLED: (
        "stalled: its steps died away short of a minimum. Try method='auto', or rescale the "
        "variables to similar sizes"
    ),
    Status.PLATEAU: (
        "stalled on a plateau: the function is flat in every direction. Start nearer to the "
        "minimum, or give bounds and use method='annealing'"
    ),
    Status.EDGE: (
        "stalled at the edge of a region where the function is NaN or infinite, toward which it "
        "may be unbounded below. Describe that edge with bounds or constraints"
    ),
    Status.SINGULAR: (
        "stopped where the function jumps between neighbouring values of x: it is unbounded below"
        " at a pole, or too noisy to minimise"
    ),
    Status.NOT_FINITE: (
        "found the function NaN or infinite wherever it looked. Check the function and the bounds"
    ),
    Status.INFEASIBLE: (
        "found the constraints infeasible: no point within reach meets them all. Check them "
        "against each other and the bounds, or start nearer to a point that meets them"
    ),
    Status.IRREGULAR: (
        "could not meet the Karush–Kuhn–Tucker conditions: the multipliers grow without limit, as"
        " when the gradients of the active constraints vanish or are parallel. Restate them"
    ),
    Status.ILL_CONDITIONED: "met a curvature matrix that is singular to rounding",
    Status.UNSETTLED: "did not settle: the weights kept changing with the parameters",
}
