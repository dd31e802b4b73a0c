"""The examples that scatter and loop, on the device and against NumPy."""

import itertools

import deposit
import iterations
import kmeans
import numpy as np
from support import assert_same_bits, interpreted


def test_a_step_of_kmeans_has_numpys_bits():
    points, centres = kmeans.blobs(3000)
    centres[-1] = 1000
    # The last cluster is empty. The others are far apart, so rounding moves no point between them.
    points = points[np.arange(3000) % 8 != 7]
    moved, labels = kmeans.step(points, centres)
    assert_same_bits((moved, labels), kmeans.step.__wrapped__(points, centres))
    assert (labels == np.arange(len(points)) % 7).all() and (moved[-1] == 1000).all()


def test_kmeans_finds_the_centres(capsys):
    kmeans.main(2625)
    assert float(capsys.readouterr().out.split()[-1]) < 0.25


def test_a_deposit_has_numpys_bits_and_keeps_the_charge(capsys):
    deposit.main(5000)
    total = deposit.particles(5000)[2].sum(dtype=float)
    assert capsys.readouterr().out == f"total charge {total:.1f}; same bits as NumPy: True\n"


def test_conjugate_gradient_reaches_its_tolerance():
    a, b = iterations.system(200)
    for tolerance in (1e-3, 1e-10):
        x, steps = result = iterations.conjugate_gradient(a, b, tolerance)
        assert tolerance / 10 < np.linalg.norm(a @ x - b) / np.linalg.norm(b) < tolerance
        assert_same_bits(
            result, interpreted(iterations.conjugate_gradient.__wrapped__)(a, b, tolerance)
        )


def test_a_moving_average_of_a_million_steps_has_pythons_bits():
    x = iterations.series(1_000_000)
    means = itertools.accumulate(x.tolist(), lambda mean, v: 0.9 * mean + 0.1 * v, initial=x[0])
    assert_same_bits(iterations.moving_average(x, 0.1), np.array(list(means)[1:]))


def test_mandelbrot_has_numpys_counts():
    re, im = iterations.grid(150)
    (x, y), counts = np.zeros((2, 150, 150), "f4"), np.zeros((150, 150), "i4")
    for _ in range(200):
        inside = x * x + y * y <= 4
        x, y = np.where(inside, [x * x - y * y + re, 2 * x * y + im[:, None]], [x, y])
        counts += inside
    assert_same_bits(iterations.mandelbrot(re, im, 200), counts)


def test_the_iterations_report_their_results(capsys):
    iterations.main()
    assert capsys.readouterr().out.endswith("varies by 0.23\nthe set's area is about 1.5\n")
