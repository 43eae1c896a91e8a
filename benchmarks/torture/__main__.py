"""Kills Sayso again and again, and checks that nothing is lost, done twice, done unasked or shown
to the wrong person. It needs Dovecot and TEST_SYNAPSE_PYTHON, as .ci/servers sets them up.
"""

import argparse
import asyncio
import sys

import tests.world
from benchmarks import common
from benchmarks.torture.cast import EVERYBODY
from benchmarks.torture.trial import MEAN_LIFE, torture

parser = argparse.ArgumentParser(prog="python -m benchmarks.torture", description=__doc__)
parser.add_argument("--kills", type=int, default=1000)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--life", type=float, default=MEAN_LIFE, help="mean seconds of CPU to a kill")
options = parser.parse_args()

tests.world.PATIENCE = 600  # For the last work to be finished.
figures, broken = asyncio.run(torture(EVERYBODY, options.kills, options.seed, options.life))
common.print_head("What", "Count")
for name, count in sorted(figures.items()):
    common.print_row(name, f"{count:,.0f}")
print(*broken or ["No promise was broken."], sep="\n")
sys.exit(bool(broken))
