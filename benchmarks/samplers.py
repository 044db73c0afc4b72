"""Values drawn per second of processor time, by Reticent's samplers and by OpenDP's."""

import subprocess
import time
import timeit
from fractions import Fraction
from pathlib import Path

from reticent.core.noise.integers import convenient_scale, discrete_gaussian, discrete_laplace

REPEATS = 3
OUR_SIZE = 2_000_000
PEER_SIZE = 20_000

SCALES = {"180": 180.0, "2^33 / 3": 2**33 / 3}
"""The scale of a count, and that of a sum on a grid. Both libraries get the same float."""

SAMPLERS = {
    "Laplace": lambda scale, size: discrete_laplace(convenient_scale(scale), size),
    "Gaussian": lambda scale, size: discrete_gaussian(scale**2, size),
}

# OpenDP is fastest on integers in a NumPy array. Building the measurement is not timed.
PEER = """
import sys, time, timeit
import numpy as np
import opendp.prelude as dp

dp.enable_features("contrib")
name, scale, size, repeats = sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
make, metric = {
    "Laplace": (dp.m.make_laplace, dp.l1_distance),
    "Gaussian": (dp.m.make_gaussian, dp.l2_distance),
}[name]
seconds = []
for atom, dtype in (("i32", np.int32), ("i64", np.int64)):
    measurement = make(dp.vector_domain(dp.atom_domain(T=atom)), metric(T=atom), scale)
    zeros = np.zeros(size, dtype=dtype)
    timer = timeit.Timer(lambda: measurement(zeros), timer=time.process_time)
    seconds += timer.repeat(repeats, number=1)
print(size / min(seconds))
"""


def run(peer_python: Path) -> list[tuple[str, float, float]]:
    """(label, our rate, OpenDP's rate) for each case. `peer_python` needs opendp and numpy."""
    return [
        (f"{name}, scale {label}", _our_rate(name, scale), _peer_rate(peer_python, name, scale))
        for name in SAMPLERS
        for label, scale in SCALES.items()
    ]


def _our_rate(name: str, scale: float) -> float:
    timer = timeit.Timer(lambda: SAMPLERS[name](Fraction(scale), OUR_SIZE), timer=time.process_time)
    return OUR_SIZE / min(timer.repeat(REPEATS, number=1))


def _peer_rate(peer_python: Path, name: str, scale: float) -> float:
    command = [str(peer_python), "-c", PEER, name, repr(scale), str(PEER_SIZE), str(REPEATS)]
    return float(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)
