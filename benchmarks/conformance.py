"""The property test of the default executive, on as many missions as are asked for.

python benchmarks/conformance.py [MISSION_COUNT [FIRST_SEED]]
"""

import sys
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from tests.conformance.harness import check_seed


def check_missions(mission_count=100_000, first_seed=0):
    """Print each violation and the totals, and return whether there was none."""
    totals = Counter()
    for seed in count(first_seed):
        with tempfile.TemporaryDirectory() as directory:
            violations, counts = check_seed(seed, Path(directory))
        for violation in violations:
            print(violation)
        totals.update(counts, domains=1, violations=len(violations))
        if totals["missions"] >= mission_count:
            break
    print(", ".join(f"{name}: {total:,}" for name, total in totals.items()))
    return not totals["violations"]


if __name__ == "__main__":
    sys.exit(not check_missions(*map(int, sys.argv[1:])))
