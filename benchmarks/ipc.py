"""Coverage on HDDL problems, through the real command, with 5 s of CPU and 4 GiB for the whole process.

    python benchmarks/ipc.py path/to/ipc2020 [--verifier path/to/pandaPIparser]

The directory has total-order/DOMAIN/*.hddl, partial-order/DOMAIN/*.hddl and feature-tests/. Its index.csv gives the
other planners' times. The command prints only plans that its checker accepts; a verifier may validate them again.
"""

import argparse
import csv
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

CPU_LIMIT_SECONDS, MEMORY_LIMIT_BYTES = 5, 4 << 30


def iterate_problems(directory, options):
    """Yield the domain and problem paths of every `options.stride`th problem in each subdirectory."""
    for subdirectory in [directory / "feature-tests", *sorted(directory.glob("*-order/*/"))]:
        files = [path for path in sorted(subdirectory.glob("*.hddl")) if not path.stem.endswith("domain")]
        if options.without:
            files = [path for path in files if not (options.without / path.relative_to(directory)).exists()]
        for path in files[options.stride // 2 :: options.stride]:
            domain_path = path.with_stem(f"{path.stem}-domain")
            if re.search(options.only, str(path)):
                yield domain_path if domain_path.exists() else path.with_stem("domain"), path


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_LIMIT_SECONDS, CPU_LIMIT_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))


def run_planner(domain, problem, output):
    """Return the exit status and the CPU seconds. The wall-clock timeout is long, so load has no effect."""
    command = [sys.executable, "-m", "habitree", "plan", domain, problem, "--format", "ipc", "--timeout", "120"]
    with output.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL, preexec_fn=set_resource_limits)
        _, status, usage = os.wait4(process.pid, 0)
    return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime


def count_actions(output):
    """Return the number of actions of the plan in the IPC format at `output`: the lines between `==>` and `root`."""
    return output.read_text().partition("\nroot")[0].count("\n")


def run_verifier(verifier, domain, problem, output, seconds):
    try:
        command = [verifier, "--verify", domain, problem, output]
        stdout = subprocess.run(command, capture_output=True, text=True, timeout=seconds, check=False).stdout
    except subprocess.TimeoutExpired:
        return "no verdict"
    match = re.search(r"verification result: .*(true|false)", stdout)
    return {"true": "verified", "false": "INVALID"}[match[1]] if match else "no verdict"


def read_peer_times(directory):
    """Return, for each problem, the seconds of the faster reference planner, or None if neither solves it."""
    times = {}
    for row in (
        csv.DictReader((directory / "index.csv").read_text().splitlines()) if (directory / "index.csv").exists() else ()
    ):
        seconds = [float(text) for key, text in row.items() if key.endswith("_s") and text not in ("", "unsolved")]
        times[row["problem_file"]] = min(seconds, default=None)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--verifier", help="pandaPIparser")
    parser.add_argument("--verifier-seconds", type=float, default=60)
    parser.add_argument("--only", default="", help="a regular expression for the problems' paths")
    parser.add_argument("--stride", type=int, default=1, help="take every Nth problem of each domain")
    parser.add_argument("--without", type=Path, help="exclude the problems that this other directory contains")
    options = parser.parse_args()
    peers, counts, speedup_results = read_peer_times(options.directory), Counter(), []
    with tempfile.TemporaryDirectory() as temporary_directory:
        output = Path(temporary_directory) / "plan"
        for domain, problem in iterate_problems(options.directory, options):
            name = problem.relative_to(options.directory)
            status, seconds = run_planner(domain, problem, output)
            notes = [{1: "NO PLAN", 2: "REFUSED", 70: "FAULT"}.get(status, "unsolved")]
            if status == 0:
                notes = ["solved"]
                if options.verifier:
                    notes.append(run_verifier(options.verifier, domain, problem, output, options.verifier_seconds))
            counts.update((name.parts[0], note) for note in ("problems", *notes))
            peer = peers.get(name.as_posix())
            if peer and peer > 0.5:
                speedup_results.append(status == 0 and seconds <= peer / 2)
            length = count_actions(output) if status == 0 else "-"
            print(f"{name!s:96} {seconds:5.2f} s  peer {peer or '-':<6} {length:>6} {', '.join(notes)}", flush=True)
    for (track, note), count in sorted(counts.items()):
        print(f"{track}: {count} {note}")
    print(f"in half the faster peer's time, where that is over 0.5 s: {sum(speedup_results)} of {len(speedup_results)}")


if __name__ == "__main__":
    main()
