"""Input that exceeds a documented limit is rejected, with bounded memory use."""

import resource
import subprocess
import sys

import pytest

import habitree
from habitree.decision.htn import method_binding
from habitree.domains.logic import query
from habitree.domains.model import problem

HUNDRED_OBJECTS = "types: [t]\nobjects: {" + ", ".join(f"o{index}: t" for index in range(100)) + "}\n"
TERNARY_FACTS = HUNDRED_OBJECTS + "facts: {p: {a: t, b: t, c: t}, q: {a: t, b: t, c: t}, lit: }\n"
TRIPLE_LOOP = "for a in t for b in t for c in t"
FOUR_VARIABLES = "?a ?b ?c ?d"

OVERSIZED_FILES = {
    "long-alias.yaml": "facts: {p: }\ndescription: &a " + "p, " * 9000 + "p\ninitially: [" + "*a, " * 9000 + "]",
    "nested-aliases.yaml": "procedures:\n a0: {do: &a0 [{sleep: 1}]}\n"
    + "".join(f" a{index + 1}: {{do: &a{index + 1} [{f'{{sequence: *a{index}}}, ' * 8}]}}\n" for index in range(6)),
    "long-call.yaml": "initially: [f(" + "a, " * 50_000 + "a)]",
    "many-errors.yaml": TERNARY_FACTS + "initially:\n" + "".join(f"- p(x{index}, o1, o1)\n" for index in range(5000)),
    "many-loops.yaml": TERNARY_FACTS + "initially:\n" + f"- all(p(a, b, c) {TRIPLE_LOOP})\n" * 200,
    "wide-loop.yaml": TERNARY_FACTS + f"actions: {{go: {{effect: 'all((p(a, b, c), q(a, b, c)) {TRIPLE_LOOP})'}}}}",
    "types.yaml": "types:\n" + "".join(f" t{index + 1}: t{index}\n" for index in range(2001)),
    "rows.yaml": "decisions: 1\nworld: {kind: table, transitions: rows.csv, start: a}",
    "brackets.hddl": "(define (domain d) (:predicates " + "()" * 2_000_000 + "))",
    "types.hddl": "(define (domain d) (:types " + " ".join(f"t{index + 1} - t{index}" for index in range(2001)) + "))",
    "forall.hddl": f"(define (domain d) (:constants {' '.join(f'o{index}' for index in range(100))}) "
    f"(:predicates (p {FOUR_VARIABLES}))"
    f"(:action go :effect (forall (?a ?b) (forall (?c ?d) (p {FOUR_VARIABLES})))))",
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")
def test_oversized_files_are_rejected_within_300_megabytes(write_file, tmp_path):
    write_file("state,action,next_state,count\n" + "a,go,a,many\n" * 500_000, "rows.csv")
    result = subprocess.run(
        [
            sys.executable,
            "-m",
            "habitree",
            "check",
            *(write_file(text, name).name for name, text in OVERSIZED_FILES.items()),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20)),
    )
    assert (result.returncode, result.stdout) == (2, "")
    error_sources = [line.split(":")[0] for line in result.stderr.splitlines() if "limit" in line]
    truncation_notice = (
        "stopped at the limit of 100 errors; there are more"  # printed once, although two files reach the limit
    )
    assert error_sources == [
        truncation_notice if "errors" in name else name for name in OVERSIZED_FILES if name != "rows.yaml"
    ]
    assert result.stderr.count("rows.csv") == 100


@pytest.mark.parametrize(
    "text",
    [
        "actions: {go: {params: {a: t, b: t, c: t}, effect: 'p(a, b, c)'}}\ndone: lit",
        "actions: {go: {params: {a: t, b: t, c: t}, when: 'p(a, b, c) or q(a, b, c)', effect: lit}}\ndone: lit",
        "procedures: {find: {choose: {a: t, b: t, c: t}, when: 'p(a, b, c) or q(a, b, c)'}}\nmission: find",
        "actions: {go: }\ntasks: {k: {methods: {m: {choose: {a: t, b: t}, order_by: 1, do: go}}}}\nmission: k",
    ],
    ids=["too many actions", "too many candidates for an action", "for a procedure", "too many bindings to sort"],
)
def test_oversized_grounding_raises_limit_error(load_scenario, monkeypatch, text):
    text += "\ndecision: {explore: true}"  # the learners ground every action
    scenario = load_scenario(TERNARY_FACTS + text)  # first, or a module imported on demand would keep the patched limit
    monkeypatch.setattr(query, "MAX_BINDINGS", 2000)
    monkeypatch.setattr(method_binding, "MAX_BINDINGS", 2000)
    monkeypatch.setattr(problem, "MAX_STEPS", 200)
    with pytest.raises(habitree.LimitError, match="the limit of 2"):
        raise scenario.executive().run().failure
