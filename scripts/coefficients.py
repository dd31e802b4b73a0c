"""Derives the constants of the math functions, and writes ir/src/math/coefficients.rs.

Needs mpmath and rustfmt. Each polynomial is a weighted minimax fit (the Remez exchange on a grid)
whose coefficients are rounded one at a time, the later ones making up for the earlier.
"""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from mpmath import mp  # type: ignore[import-untyped]

mp.prec = 320

Number = Any  # mpmath has no type annotations.
Curve = Callable[[Number], Number]
T = TypeVar("T")

OUTPUT = Path(__file__).resolve().parent.parent / "ir/src/math/coefficients.rs"
GRID_POINTS = 600


@dataclass(frozen=True)
class Format:
    """A floating-point type."""

    name: str
    width: int
    precision: int

    def pick(self, single: T, double: T) -> T:
        return single if self.width == 32 else double

    def round(self, value: Number, spare_bits: int = 0) -> Number:
        with mp.workprec(self.precision - spare_bits):
            return +value

    def split(self, value: Number, parts: int) -> list[Number]:
        """Numbers of this type, largest first, whose sum approximates the value."""
        result: list[Number] = []
        for _ in range(parts):
            result.append(self.round(value - sum(result)))
        return result


@dataclass(frozen=True)
class Fit:
    """A polynomial to find. `weight` turns its error into that of the function it serves."""

    name: str
    terms: int
    low: Number
    high: Number
    target: Curve
    weight: Curve


@dataclass(frozen=True)
class Sample:
    x: Number
    target: Number
    weight: Number

    def error(self, coefficients: list[Number]) -> Number:
        return (mp.polyval(coefficients[::-1], self.x) - self.target) * self.weight


def sample(fit: Fit) -> list[Sample]:
    """Chebyshev points: dense near the ends, and clear of the 0/0 that targets have at zero."""
    middle, radius = mp.mpf(fit.high + fit.low) / 2, mp.mpf(fit.high - fit.low) / 2
    angles = (mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    points = (middle - radius * mp.cos(angle) for angle in angles)
    return [Sample(x, fit.target(x), fit.weight(x)) for x in points]


def alternating_peaks(errors: list[Number], count: int) -> list[int]:
    """The positions of `count` peaks of alternating sign, the highest among them."""
    peaks = [0]
    for i, error in enumerate(errors):
        if (error > 0) != (errors[peaks[-1]] > 0):
            peaks.append(i)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = i
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def minimax(samples: list[Sample], terms: int) -> list[Number]:
    peaks = [int((i + 0.4) * len(samples) / (terms + 1)) for i in range(terms + 1)]
    for _ in range(50):
        chosen = [samples[i] for i in peaks]
        rows = [
            [s.x**power for power in range(terms)] + [(-1) ** i / s.weight]
            for i, s in enumerate(chosen)
        ]
        *coefficients, level = mp.lu_solve(rows, [s.target for s in chosen])
        errors = [s.error(coefficients) for s in samples]
        if max(map(abs, errors)) < 1.01 * abs(level):
            return list(coefficients)
        peaks = alternating_peaks(errors, terms + 1)
    raise ArithmeticError("the Remez exchange did not converge")


def round_coefficients(exact: list[Number], samples: list[Sample], form: Format) -> list[Number]:
    """Rounds from the constant term up, moving the rest by least squares to absorb each error."""
    terms = len(exact)
    moments = [sum(s.weight**2 * s.x**k for s in samples) for k in range(2 * terms - 1)]
    gram = [moments[i : i + terms] for i in range(terms)]
    for pivot in reversed(range(terms)):
        for row in range(pivot):
            factor = gram[row][pivot] / gram[pivot][pivot]
            gram[row] = [a - factor * b for a, b in zip(gram[row], gram[pivot], strict=True)]
    rounded: list[Number] = []
    for i in range(terms):
        drift = sum(gram[i][j] * (rounded[j] - exact[j]) for j in range(i))
        rounded.append(form.round(exact[i] - drift / gram[i][i]))
    return rounded


def odd_fit(name: str, terms: int, limit: Number, function: Curve) -> Fit:
    """P such that function(x) = x + x^3 P(x^2), up to the limit."""
    return Fit(
        name,
        terms,
        0,
        limit**2,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def exponential_fits(form: Format) -> list[Fit]:
    # A little over ln(2) / 2, as the reduction rounds.
    reach = mp.mpf("0.3467")

    def in_ulps(r: Number) -> Number:
        """An ULP of a result above 1 is twice that of one below."""
        return abs(r) / (2 if r > 0 else 1)

    return [
        Fit("exp", form.pick(5, 11), -reach, reach, lambda r: mp.expm1(r) / r, in_ulps),
        Fit("exp2", form.pick(6, 11), -0.5, 0.5, lambda r: (2**r - 1) / r, in_ulps),
        Fit(
            "expm1",
            form.pick(6, 11),
            -reach,
            reach,
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / abs(mp.expm1(r)),
        ),
        Fit(
            "exp_precise",
            form.pick(5, 10),
            -reach,
            reach,
            lambda r: (mp.expm1(r) - r - r**2 / 2 - r**3 / 6) / r**4,
            lambda r: r**4 / mp.exp(r),
        ),
        odd_fit("sinh", form.pick(4, 7), 1, mp.sinh),
        odd_fit("tanh", form.pick(6, 13), 0.75, mp.tanh),
    ]


def logarithm_fits(form: Format) -> list[Fit]:
    # The square of s = (m - 1) / (m + 1) at m = sqrt(2), rounded up.
    reach = mp.mpf("0.02944")

    def series(z: Number) -> Number:
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z

    return [
        Fit("log", form.pick(3, 7), 0, reach, series, lambda z: z / 2),
        Fit(
            "log_precise",
            form.pick(3, 8),
            0,
            reach,
            lambda z: (series(z) - mp.mpf(2) / 3) / z,
            lambda z: z**2 / 2,
        ),
    ]


def trigonometric_fits(form: Format) -> list[Fit]:
    # A little over pi / 4, as the reduction rounds.
    reach = mp.mpf(form.pick("0.792", "0.7855"))
    return [
        odd_fit("sin", form.pick(3, 6), reach, mp.sin),
        Fit(
            "cos",
            form.pick(3, 6),
            0,
            reach**2,
            lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
            lambda z: z**2 / mp.cos(mp.sqrt(z)),
        ),
        odd_fit("asin", form.pick(5, 12), 0.5, mp.asin),
        odd_fit("atan", form.pick(9, 20), 1, mp.atan),
    ]


def error_function_fits(form: Format, limits: dict[str, float]) -> list[Fit]:
    split, pole = limits["erf_split"], limits["erfc_pole"]
    far_end = limits["erf_limit"] - split

    def fourth_root(t: Number) -> Number:
        return mp.root(mp.erfc(t + split), 4)

    def far_weight(t: Number) -> Number:
        # Rounding errs most where erfc is largest, which leaves the fit less room there.
        slope = 4 * fourth_root(t) ** 3 * (1 + 4 * mp.erfc(t + split))
        # At the limit, the root must stay small enough for erf to round to exactly 1.
        ulp = mp.ldexp(1, -form.precision)
        room = mp.root(ulp / 2, 4) - fourth_root(far_end)
        return max(slope, ulp / room)

    def flattened(t: Number) -> Number:
        x = pole * (1 + t) / (1 - t)
        return (1 + 2 * x) * mp.exp(x**2) * mp.erfc(x)

    return [
        Fit(
            "erf_near",
            form.pick(6, 12),
            0,
            split**2,
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        ),
        Fit("erf_far", form.pick(8, 21), 0, far_end, fourth_root, far_weight),
        Fit(
            "erfc",
            form.pick(9, 21),
            (0.5 - pole) / (0.5 + pole),
            (limits["erfc_limit"] - pole) / (limits["erfc_limit"] + pole),
            lambda t: flattened(t) - 1,
            lambda t: 1 / flattened(t),
        ),
    ]


def rust_list(values: list[Number]) -> str:
    return "[" + ", ".join(repr(float(value)) for value in values) + "]"


def constant_fields(form: Format) -> list[str]:
    # Exponents multiply the leading part exactly.
    ln2 = form.round(mp.ln2, spare_bits=form.pick(8, 11))
    sums = {
        "ln2": [ln2, form.round(mp.ln2 - ln2)],
        "log2_e": form.split(1 / mp.ln2, 2),
        "log10_e": form.split(1 / mp.ln10, 2),
        "log10_2": form.split(mp.ln2 / mp.ln10, 2),
        "third": form.split(mp.mpf(1) / 3, 2),
        "half_pi": form.split(mp.pi / 2, 3),
    }
    count = form.pick(8, 20)
    with mp.workprec(count * form.width + 64):
        bits = int(mp.floor(mp.ldexp(2 / mp.pi, (count - 1) * form.width)))
    words = [(bits >> (i * form.width)) % 2**form.width for i in reversed(range(count))]
    return [
        *(f"{name}: {rust_list(parts)}," for name, parts in sums.items()),
        f"two_over_pi: {float(form.round(2 / mp.pi))!r},",
        f"two_over_pi_words: &[{', '.join(map(hex, words))}],",
    ]


def polynomial_field(fit: Fit, form: Format) -> str:
    samples = sample(fit)
    coefficients = round_coefficients(minimax(samples, fit.terms), samples, form)
    worst = max(abs(s.error(coefficients)) for s in samples) * 2**form.precision
    note = f"// Weighted error: {float(worst):.2g} * 2^-{form.precision}."
    return f"{note}\n{fit.name}: &{rust_list(coefficients)},"


def table(form: Format) -> str:
    limits = {
        "erf_split": 1.0,
        "erf_limit": form.pick(4.125, 6.0),
        "erfc_pole": form.pick(2.0, 4.0),
        "erfc_limit": form.pick(10.125, 27.3125),
    }
    fits = exponential_fits(form) + logarithm_fits(form) + trigonometric_fits(form)
    fits += error_function_fits(form, limits)
    fields = constant_fields(form)
    fields += [f"{name}: {value!r}," for name, value in limits.items()]
    fields += [polynomial_field(fit, form) for fit in fits]
    return f"pub const {form.name}: Constants = Constants {{\n" + "\n".join(fields) + "\n};\n"


def main() -> None:
    header = (
        "//! The values of the constants. Written by `scripts/coefficients.py`: do not edit.\n"
        "#![allow(clippy::approx_constant)]\n\n"
        "use super::constants::Constants;\n"
    )
    tables = [table(Format("SINGLE", 32, 24)), table(Format("DOUBLE", 64, 53))]
    OUTPUT.write_text("\n".join([header, *tables]))
    subprocess.run(["rustfmt", "--edition", "2024", OUTPUT], check=True)


if __name__ == "__main__":
    main()
