"""Derive the constants of the inline vector functions, and print them as a module.

    python tools/derive_coefficients.py > src/talweg/kernel/vector/coefficients.py

Each polynomial interpolates its function at Chebyshev nodes, which comes within a small factor of
the best polynomial, and has the fewest terms that meet its tolerance.
"""

import textwrap

import mpmath as mp

mp.mp.dps = 60

# A quarter of a unit in the last place, or less. A polynomial that gives only a correction to its
# function's leading terms may be that much coarser.
ROUNDING = mp.mpf(2) ** -55


def interpolate(function, low, high, terms):
    """The coefficients, from the constant term up."""
    angles = [mp.pi * (k + mp.mpf(1) / 2) / terms for k in range(terms)]
    nodes = [(low + high + (high - low) * mp.cos(angle)) / 2 for angle in angles]
    differences = [function(node) for node in nodes]
    for order in range(1, terms):
        for k in reversed(range(order, terms)):
            differences[k] = (differences[k] - differences[k - 1]) / (nodes[k] - nodes[k - order])
    coefficients = []
    for node, difference in zip(reversed(nodes), reversed(differences), strict=True):
        shifted = zip([difference, *coefficients], [*coefficients, 0], strict=True)
        coefficients = [lower - node * same for lower, same in shifted]
    return coefficients


def polynomial(function, low, high, tolerance=ROUNDING, relative=True):
    low, high = mp.mpf(low), mp.mpf(high)
    inset = (high - low) * mp.mpf(10) ** -7  # some functions are given only as a limit at an end
    checks = [(x, function(x)) for x in mp.linspace(low + inset, high - inset, 100)]
    for terms in range(4, 40):
        coefficients = interpolate(function, low, high, terms)
        if all(
            abs(mp.fsum(c * x**k for k, c in enumerate(coefficients)) - value)
            <= tolerance * (abs(value) if relative else 1)
            for x, value in checks
        ):
            return coefficients
    raise ArithmeticError("no polynomial of a sensible degree is accurate enough")


def of_square(function):
    return lambda square: function(mp.sqrt(square))


def parts(number, *bits):
    """Doubles with so many significant bits each, whose sum is nearest to the number."""
    found = []
    for count in bits:
        with mp.workprec(count):
            found.append(+number)
        number -= found[-1]
    return found


def exponential_tail(r):
    return mp.hyp1f1(1, 3, r) / 2


def scaled_erfcx(t):
    a = 4 * (1 + t) / (1 - t)
    return (a + 4) * mp.hyperu(0.5, 0.5, a * a) / mp.sqrt(mp.pi)


def gammaln_quotient(t):
    return mp.loggamma(2 + t) / t if abs(t) > 1e-25 else 1 - mp.euler


def bessel_tables(order):
    def hankel(x):
        phase = x - (2 * order + 1) * mp.pi / 4
        return mp.hankel1(order, x) * mp.expj(-phase) * mp.sqrt(mp.pi * x / 2)

    def near(t):
        x = mp.sqrt(32 * (t + 1))
        return mp.besselj(order, x) / x**order

    def modified(x):
        return mp.besseli(order, x) / x**order

    def modified_far(u):
        return mp.besseli(order, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u)

    yield (
        f"J{order}_NEAR",
        f"J{order}(x){' / x' * order} in x^2 / 32 - 1, up to x = 8",
        polynomial(near, -1, 1, ROUNDING / 8**order, relative=False),
    )
    yield (
        f"J{order}_COSINE",
        "Hankel's P in 1 / x^2, from x = 8",
        polynomial(of_square(lambda u: hankel(1 / u).real), 0, 1 / 64),
    )
    yield (
        f"J{order}_SINE",
        "Hankel's Q times x in 1 / x^2, from x = 8",
        polynomial(of_square(lambda u: hankel(1 / u).imag / u), 0, 1 / 64, 16 * ROUNDING),
    )
    series = [1 / (2**order * mp.factorial(k) * mp.factorial(k + order) * 4**k) for k in range(60)]
    last = next(k for k in range(60) if series[k] * 256**k < ROUNDING * modified(mp.mpf(16)))
    yield f"I{order}_NEAR", f"I{order}(x){' / x' * order} in x^2, up to x = 16", series[:last]
    yield (
        f"I{order}_FAR",
        f"sqrt(x) exp(-x) I{order}(x) in 1 / x, from x = 16",
        polynomial(modified_far, 0, 1 / 16),
    )


def tables():
    """The name, the meaning and the numbers of each table."""
    half_ln2, eighth_turn = mp.ln2 / 2 * 1.0001, (mp.pi / 4 * 1.001) ** 2
    widest = (3 - 2 * mp.sqrt(2)) ** 2
    yield "LN2", "ln 2. The first part times an exponent is exact", parts(mp.ln2, 40, 53)
    yield "LOG10_2", "log10(2), in the same way", parts(mp.log10(2), 40, 53)
    yield "HALF_PI", "pi / 2", parts(mp.pi / 2, 53, 53, 53)
    yield "TWO_THIRDS", "2 / 3", parts(mp.mpf(2) / 3, 53, 53)
    yield (
        "EXP",
        "(exp(r) - 1 - r) / r^2, for |r| up to ln(2) / 2",
        polynomial(exponential_tail, -half_ln2, half_ln2, 10 * ROUNDING),
    )
    yield (
        "LOG",
        "2 (artanh(s) - s) / s^3 in s^2, for |s| up to 3 - sqrt(8)",
        polynomial(of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3), 0, widest, 100 * ROUNDING),
    )
    yield (
        "LONG_LOG",
        "2 (artanh(s) - s - s^3 / 3) / s^5 in s^2, in the same range",
        polynomial(
            of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5), 0, widest, 8 * ROUNDING
        ),
    )
    yield (
        "SIN",
        "(sin(r) - r) / r^3 in r^2, for |r| up to pi / 4",
        polynomial(of_square(lambda r: (mp.sin(r) - r) / r**3), 0, eighth_turn, 8 * ROUNDING),
    )
    yield (
        "COS",
        "(cos(r) - 1) / r^2 in r^2, in the same range",
        polynomial(of_square(lambda r: (mp.cos(r) - 1) / r**2), 0, eighth_turn, 2 * ROUNDING),
    )
    yield (
        "ARCTAN",
        "(arctan(t) - t) / t^3 in t^2, for |t| up to 1 / 2",
        polynomial(of_square(lambda t: (mp.atan(t) - t) / t**3), 0, 0.25, 12 * ROUNDING),
    )
    yield (
        "ERF",
        "erf(x) / x in x^2, for |x| up to 1",
        polynomial(of_square(lambda x: mp.erf(x) / x), 0, 1),
    )
    yield (
        "ERFCX",
        "(x + 4) erfcx(x) in (x - 4) / (x + 4), from x = 0",
        polynomial(scaled_erfcx, -1, 1, 2 * ROUNDING),
    )
    yield (
        "GAMMALN",
        "gammaln(2 + t) / t, for |t| up to 1 / 2",
        polynomial(gammaln_quotient, -0.5, 0.5, 2 * ROUNDING),
    )
    yield "BERNOULLI", "B2, B4, and so on", [mp.bernoulli(k) for k in range(2, 24, 2)]
    yield from bessel_tables(0)
    yield from bessel_tables(1)


def module():
    lines = [
        '"""Constants in several parts, and polynomials from the constant term up.\n',
        'Written by ``tools/derive_coefficients.py``.\n"""\n\n# fmt: off',
    ]
    for name, meaning, numbers in tables():
        listed = " ".join(f"{float(number)!r}," for number in numbers)
        wrapped = textwrap.indent(textwrap.fill(listed, 96, break_on_hyphens=False), "    ")
        lines.append(f"# {meaning}.\n{name} = (\n{wrapped}\n)")
    return "\n".join(lines)


if __name__ == "__main__":
    print(module())
