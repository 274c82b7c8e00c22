"""The wall-clock and CPU time of a bundled experiment, by default chapter-7, from the command to its report.

python benchmarks/studies.py [NAME]
"""

import os
import subprocess
import sys
import tempfile
import time

name = sys.argv[1] if sys.argv[1:] else "chapter-7"
with tempfile.TemporaryDirectory() as output_directory:
    start_time = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "habitree", "experiment", name, "--out", output_directory, "--jobs", "2"], check=True
    )
    seconds, times = time.perf_counter() - start_time, os.times()
print(f"{name} on two cores: {seconds:.0f} s, and {times.children_user + times.children_system:.0f} s of CPU")
