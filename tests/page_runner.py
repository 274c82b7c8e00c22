"""Runs the examples of a manual page, in order, in one directory. The developer documentation gives the conventions."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import yaml
from click.testing import CliRunner

import habitree
from habitree.cli import main
from habitree.experiments.design import Design, ExperimentFile
from habitree.experiments.suite import Suite
from habitree.scenario.loader import ScenarioFile

CODE_BLOCK = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
SKIP_MARKER = re.compile(r"# (needs|takes) ", re.IGNORECASE)
FILE_NAME = re.compile(r"# ([\w./-]+\.\w+)$")
EXIT_STATUS = re.compile(r"# exit status (\d+)")
# Installation, test and benchmark commands are skipped: scripts/check-install, CI and scripts/benchmarks run them.
SETUP_COMMAND = re.compile(
    r"(sudo )?(pip|apt|source|git clone|python3? (-m (venv|pip)|benchmarks/)|\.ci/|scripts/(?!habitree))"
)
EXPERIMENT_KEYS = ExperimentFile.model_fields.keys() - ScenarioFile.model_fields.keys()


class PageRunner:
    """Executes the code blocks of `page`. `output` is that of the last shell block, or None after a skipped block."""

    def __init__(self, page):
        self.page = page
        self.namespace = {"__name__": "__main__"}
        self.output = None

    def run_examples(self):
        text = self.page.read_text(encoding="utf-8")
        for block in CODE_BLOCK.finditer(text):
            language, body, line = block[2], dedent(block[3]), text.count("\n", 0, block.start()) + 1
            try:
                self._run_block(language, body)
            except Exception as error:
                raise AssertionError(f"{self.page.name}:{line}: {error!r}") from error

    def _run_block(self, language, body):
        first_line = body.partition("\n")[0]
        if SKIP_MARKER.match(first_line):
            self.output = None
        elif name := FILE_NAME.match(first_line):
            Path(name[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(name[1]).write_text(body, encoding="utf-8")
        elif language in ("sh", "bash") or (not language and first_line.startswith("habitree ")):
            self.output = "".join(map(self._run_command, body.replace("\\\n", " ").splitlines()))
        elif language == "python":
            exec(compile(body, self.page.name, "exec"), self.namespace)
        elif language == "yaml":
            self._check_yaml(body)
        elif language == "output" and self.output is not None:
            for line in body.splitlines():
                assert line.strip() in self.output, self.output

    def _run_command(self, line):
        if SKIP_MARKER.search(line) or SETUP_COMMAND.match(line) or not (arguments := shlex.split(line, comments=True)):
            return ""
        if arguments[0] == "cd":
            os.chdir(arguments[1])
            return ""
        line = re.sub(r"^scripts/habitree ", "habitree ", line)
        if re.match(r"habitree (?!check|plan)[^|<>&;$*#]*(#.*)?$", line):  # those two need their own process
            result = CliRunner().invoke(main, arguments[1:], catch_exceptions=False)  # saves a second of start-up
            status, output = result.exit_code, result.output
        else:
            shell_functions = "".join(f'{name}() {{ "$0" -m {name} "$@"; }}; ' for name in ("habitree", "pytest"))
            script = f'set -o pipefail; python() {{ "$0" "$@"; }}; {shell_functions}{line}'
            process = subprocess.run(["bash", "-c", script, sys.executable], capture_output=True, text=True)
            status, output = process.returncode, process.stdout + process.stderr
        assert status == int(match[1] if (match := EXIT_STATUS.search(line)) else 0), f"{line}\n{output}"
        return output

    def _check_yaml(self, body):
        """Validate an experiment or a scenario. A runnable scenario is also run, for at most 40 decisions."""
        Path("example.yaml").write_text(body, encoding="utf-8")
        keys = {key.value for key, _ in yaml.compose(body, yaml.BaseLoader).value}
        if keys & {"parts", *EXPERIMENT_KEYS}:
            (Suite if "parts" in keys else Design)("example.yaml")
            return
        scenario = habitree.load("example.yaml")
        if (scenario.settings.decisions or 0) > 40:
            scenario = habitree.load("example.yaml", overrides={"decisions": 40})
        if scenario.is_runnable:
            summary = scenario.executive().run()
            assert not summary.failure
            assert summary.decisions or summary.missions_done
