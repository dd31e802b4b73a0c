"""The examples that scatter, on the device and against NumPy."""

import deposit
import kmeans
import numpy as np
from support import assert_same_bits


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
