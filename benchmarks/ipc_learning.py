"""Coverage on the IPC 2023 Learning Track, through the real commands, with 10 s of CPU and 4 GiB for each process.

    python benchmarks/ipc_learning.py path/to/ipc2023-learning [--lama path/to/fast-downward.py] [--validator Validate]

The directory has DOMAIN/domain.pddl, DOMAIN/training/*.pddl and DOMAIN/testing/*.pddl. `memory` is `habitree plan`
after at most 120 s of `habitree learn` on the training problems, `search` is the same with no memory, and `lama` is
LAMA's first plan. habitree prints only plans that its checker accepts; VAL's `Validate` may check them again.
"""

import argparse
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

CPU_LIMIT_SECONDS, LEARNING_SECONDS, MEMORY_LIMIT_BYTES = 10, 120, 4 << 30
SLOW_SECONDS = 2  # of LAMA, above which CPU times are compared
HABITREE = [sys.executable, "-m", "habitree"]


class Result(NamedTuple):
    """The CPU `seconds` of one process, the `length` of its plan or None, and the validator's `verdict`."""

    seconds: float
    length: int | None
    verdict: str = ""


def run_process(command, directory, output, cpu_seconds):
    """Return the exit status and the CPU seconds, those of child processes included."""

    def set_resource_limits():
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXCPU, signal.SIG_DFL)

    with output.open("w") as file:
        process = subprocess.Popen(
            command, cwd=directory, stdout=file, stderr=subprocess.DEVNULL, preexec_fn=set_resource_limits
        )
        _, status, usage = os.wait4(process.pid, 0)
    return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime


def learn_memory(domain, directory):
    """Train the memory of `domain` in `directory`, and return its path."""
    memory, output = directory / f"{domain.parent.name}.memory", directory / "output"
    problems = sorted(domain.parent.glob("training/*.pddl"))
    command = [*HABITREE, "learn", domain, *problems, "--memory", memory, "--timeout", str(LEARNING_SECONDS)]
    _, seconds = run_process(command, directory, output, LEARNING_SECONDS + CPU_LIMIT_SECONDS)
    print(f"learn   {seconds:5.1f} s  {output.read_text().rpartition('/')[2].strip()}", flush=True)
    return memory


def run_planner(planner, domain, problem, memory, directory, options):
    """Return the result of `planner`. Its wall-clock timeout is long, so load has no effect."""
    plan = output = directory / "plan"
    plan.unlink(missing_ok=True)
    if planner == "lama":
        output, limit = directory / "output", f"{CPU_LIMIT_SECONDS}s"
        command = [options.lama_python, options.lama, "--overall-time-limit", limit, "--plan-file", plan]
        command += ["--alias", "lama-first", domain, problem]
    else:
        command = [*HABITREE, "plan", domain, problem, "--format", "ipc", "--timeout", "600"]
        command += ["--memory", memory] if memory else []
    status, seconds = run_process(command, directory, output, CPU_LIMIT_SECONDS)
    if status or seconds > CPU_LIMIT_SECONDS:
        return Result(seconds, None, "FAULT" if planner != "lama" and status in (1, 2, 70) else "")
    length = sum(line.startswith("(") for line in plan.read_text().splitlines())
    if not options.validator:
        return Result(seconds, length)
    report = subprocess.run([options.validator, domain, problem, plan], capture_output=True, text=True, check=False)
    return Result(seconds, length, "valid" if "Plan valid" in report.stdout else "INVALID")


def print_summary(results):
    """Print the coverage of each planner, and compare its lengths and times with LAMA's."""
    reference = {name: result for name, result in results.get("lama", {}).items() if result.length is not None}
    for planner, by_problem in results.items():
        solved = {name: result for name, result in by_problem.items() if result.length is not None}
        valid_count = sum(result.verdict == "valid" for result in solved.values())
        print(f"{planner}: {len(solved)} of {len(by_problem)} solved, {valid_count} validated")
        if planner != "lama" and (shared := solved.keys() & reference.keys()):
            length, lama_length = (sum(each[name].length for name in shared) for each in (solved, reference))
            print(
                f"  total length on {len(shared)} problems: {length} against {lama_length}, {length / lama_length:.2f}"
            )
            if slow := [name for name in shared if reference[name].seconds > SLOW_SECONDS]:
                seconds, lama_seconds = (sum(each[name].seconds for name in slow) for each in (solved, reference))
                print(f"  CPU on the {len(slow)} where LAMA needs over {SLOW_SECONDS} s: {seconds / lama_seconds:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--lama", type=Path, help="fast-downward.py, as in the package up-fast-downward")
    parser.add_argument("--lama-python", default=sys.executable, help="the interpreter of that package")
    parser.add_argument("--validator", type=Path, help="VAL's Validate")
    parser.add_argument("--planners", default="lama,memory,search", help="which to run, in order")
    parser.add_argument("--only", default="", help="a regular expression for the problems' paths")
    options = parser.parse_args()
    options.lama, options.validator = (path and path.resolve() for path in (options.lama, options.validator))
    results = {planner: {} for planner in options.planners.split(",") if options.lama or planner != "lama"}
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        for planner, by_problem in results.items():
            for domain in sorted(options.directory.resolve().glob("*/domain.pddl")):
                paths = [path for path in sorted(domain.parent.glob("testing/*")) if re.search(options.only, str(path))]
                memory = learn_memory(domain, directory) if paths and planner == "memory" else None
                for path in paths:
                    name = f"{domain.parent.name}/{path.stem}"
                    seconds, length, verdict = by_problem[name] = run_planner(
                        planner, domain, path, memory, directory, options
                    )
                    print(f"{planner:7} {seconds:5.2f} s  {name:28} {length or '-':>6} {verdict}", flush=True)
    print_summary(results)


if __name__ == "__main__":
    main()
