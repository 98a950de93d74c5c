"""Why a minimisation ended. Plain integers, so that compiled solvers can return them."""

# What a method can tell by itself. Settling is only a claim, which is then examined.
RUNNING = 0
SETTLED = 1
STUCK = 2

CONVERGED = 3
BUDGET = 4
DIVERGED = 5
UNBOUNDED = 6
ASYMPTOTE = 7
SADDLE = 8
STALLED = 9
PLATEAU = 10
EDGE = 11
SINGULAR = 12
NOT_FINITE = 13
INFEASIBLE = 14
IRREGULAR = 15

REASONS = {
    CONVERGED: ("converged", "converged"),
    BUDGET: (
        "budget",
        "spent its budget of iterations before it reached a minimum. Raise max_iterations, or "
        "use a method that needs fewer",
    ),
    DIVERGED: (
        "diverged",
        "diverged: its steps are too long and carried it uphill. Lower the rate, or use a "
        "method that chooses its own steps",
    ),
    UNBOUNDED: (
        "unbounded",
        "found the function unbounded below. Check its sign, or give bounds",
    ),
    ASYMPTOTE: (
        "asymptote",
        "found no minimum: the function levels off as x grows unbounded. Start elsewhere, or "
        "give bounds",
    ),
    SADDLE: (
        "saddle",
        "came to rest at a saddle point or a maximum, not at a minimum. Start elsewhere, or use "
        "method='auto', which leaves such points",
    ),
    STALLED: (
        "stalled",
        "stalled: its steps died away short of a minimum. Try method='auto', or rescale the "
        "variables to similar sizes",
    ),
    PLATEAU: (
        "flat",
        "stalled on a plateau: the function is flat in every direction. Start nearer to the "
        "minimum, or give bounds and use method='annealing'",
    ),
    EDGE: (
        "edge",
        "stalled at the edge of a region where the function is NaN or infinite, toward which it "
        "may be unbounded below. Describe that edge with bounds or constraints",
    ),
    SINGULAR: (
        "singular",
        "stopped where the function jumps between neighbouring values of x: it is unbounded "
        "below at a pole, or too noisy to minimise",
    ),
    NOT_FINITE: (
        "not-finite",
        "found the function NaN or infinite wherever it looked. Check the function and the bounds",
    ),
    INFEASIBLE: (
        "infeasible",
        "found the constraints infeasible: no point within reach meets them all. Check them "
        "against each other and the bounds, or start nearer to a point that meets them",
    ),
    IRREGULAR: (
        "irregular",
        "could not meet the Karush–Kuhn–Tucker conditions: the multipliers grow without limit, "
        "as when the gradients of the active constraints vanish or are parallel. Restate them",
    ),
}
"""For each final stop, a word for programs and the rest of a sentence that starts with a method."""
