"""`habitree.load` imports modules from the scenario's directory, isolated from those of other scenarios."""

import subprocess
import sys
from textwrap import dedent

import pytest

SKILLS_SCENARIO = """
    values: {site: }
    actions: {work: {cost: "skills:get_cost"}}
    mission: work
    decision: {experts: htn}
    world: {kind: python, skills: {work: "skills:work"}}
"""
SKILLS = """
    import json
    from site_data.constants import SITE

    def work(facts):
        facts.tell(f"site = {json.dumps(SITE)}")
        yield

    def get_cost(state):
        return SITE
"""
ENVIRONMENT = """
    import gymnasium

    class Till(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, %d, True, False, {}

    gymnasium.register("Till-v0", Till)
"""


@pytest.fixture
def run_script(tmp_path, write_file):
    """Return a function that runs a script in a subprocess, next to the scenario directories `1` and `2`."""
    for site in (1, 2):
        write_file(SKILLS_SCENARIO, f"{site}/scenario.yaml")
        write_file(SKILLS, f"{site}/skills.py")
        write_file(f"SITE = {site}", f"{site}/site_data/constants.py")
        write_file("raise RuntimeError", f"{site}/colorsys.py")

    def run_script(script):
        command = [sys.executable, "-c", f"import sys, habitree\n{dedent(script)}"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)
        return process.stdout.split() or process.stderr

    return run_script


@pytest.mark.parametrize("has_package_file", [False, True])
@pytest.mark.parametrize("preamble", ["", "sys.path.insert(0, '2'); import skills"])
def test_each_scenario_imports_its_own_modules(run_script, write_file, preamble, has_package_file):
    for site in (1, 2) if has_package_file else ():
        write_file("", f"{site}/site_data/__init__.py")
    output = run_script(f"""
        {preamble}
        scenarios = [habitree.load(f"{{site}}/scenario.yaml") for site in (1, 2, 1)]
        executives = [scenario.executive() for scenario in scenarios]
        for scenario, executive in zip(scenarios, executives):
            executive.run()
            print(executive.facts.value("site"), scenario.plan().cost)
    """)
    assert output == ["1.0", "1.0", "2.0", "2.0", "1.0", "1.0"]


def test_module_keeps_identity_and_shadows_no_installed_module(run_script):
    output = run_script("""
        habitree.load("1/scenario.yaml").executive()
        import skills as first
        habitree.load("2/scenario.yaml").executive()
        habitree.load("1/scenario.yaml").executive()
        import colorsys, skills
        print(skills is first, skills.SITE)
    """)
    assert output == ["True", "1"]


def test_missing_module_is_not_imported_from_another_scenario(run_script, tmp_path):
    (tmp_path / "2" / "skills.py").unlink()
    output = run_script("[habitree.load(f'{site}/scenario.yaml').executive() for site in (1, 2)]")
    assert "cannot import skills:work: the only module named 'skills' is another scenario's" in output


def test_each_scenario_gets_its_own_gymnasium_environment(run_script, write_file):
    for site in (1, 2):
        write_file("world: {kind: gymnasium, env: 'till:Till-v0'}\ndecisions: 1", f"{site}/till.yaml")
        write_file(ENVIRONMENT % site, f"{site}/till.py")
    output = run_script("for site in (1, 2, 1): print(habitree.load(f'{site}/till.yaml').executive().run().reward)")
    assert output == ["1.0", "2.0", "1.0"]
