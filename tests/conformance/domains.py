"""Random HTN domains as plain data, their edits, and their YAML form. Nothing here uses habitree."""

import copy
import json
import re
from dataclasses import dataclass

ITEMS = ("a", "b")
OWN_FACTS = [("f0",), ("f1",), ("f2",)]  # which actions change
OUTSIDE_FACTS = [("g0",), ("g1",), ("charged",)]  # which only events change; `charged` stands for `level > 1`
EVENT_FACTS = [*OWN_FACTS, *OUTSIDE_FACTS, *OUTSIDE_FACTS, *((name, item) for name in ("p", "dirty") for item in ITEMS)]
DOSES = ("dose0", "dose1", "dose2")  # irreversible actions


@dataclass
class Action:
    """A literal is a pair of an atom and a truth value. `x` is the parameter."""

    has_parameter: bool
    conditions: list
    effects: list
    robot: str = "r1"


@dataclass
class Method:
    """`y` is the variable that it chooses."""

    has_choice: bool
    conditions: list
    subtasks: list


@dataclass
class Task:
    has_parameter: bool
    methods: list


@dataclass
class Domain:
    actions: dict
    tasks: dict
    mission: list
    goal: list
    initial_facts: set


def generate_domain(random):
    actions = {
        "dose0": Action(False, [], []),
        "dose1": Action(False, [(("dosed1",), False)], [(("dosed1",), True)]),
        "dose2": Action(False, [], [(("dosed2",), True)]),
        "clean": Action(True, [(("dirty", "x"), True)], [(("dirty", "x"), False)]),
        "beep": Action(False, [], []),
        "finish": Action(False, [], [(("complete",), True)]),
    }
    for index in range(6):
        own_atoms = [*OWN_FACTS, *[("p", "x")] * 2 * (index < 2)]
        conditions = _draw_literals(random, own_atoms + OUTSIDE_FACTS[:1], random.choice([0, 0, 1]))
        effects = _draw_literals(random, own_atoms, random.choice([0, 1, 1, 2]))
        actions[f"act{index}"] = Action(index < 2, conditions, effects, random.choice(["r1", "r1", "r1", "r2"]))
    loop = Method(True, [(("dirty", "y"), True)], [("beep",), ("clean", "y"), ("sweep",)])
    stop = Method(False, [(("dirty", item), False) for item in ITEMS], [])
    domain = Domain(actions, {"sweep": Task(False, [loop, stop])}, [], [(("complete",), True)], set())
    for index in range(4):
        task = Task(index == 0, [])
        task.methods = [_generate_method(random, domain, task) for _ in range(random.randint(1, 3))]
        if random.random() < 0.6:
            task.methods[-1].conditions = []
        domain.tasks[f"task{index}"] = task
    domain.mission = _draw_mission(random)
    domain.goal += _draw_literals(random, OWN_FACTS, random.random() < 0.2)
    domain.initial_facts = {atom for atom in EVENT_FACTS if random.random() < 0.3}
    return domain


def edit_domain(random, domain):
    """Return a copy with other initial facts or one method changed, and often with another mission."""
    edited = copy.deepcopy(domain)
    method = random.choice(
        [method for name, task in edited.tasks.items() if name != "sweep" for method in task.methods]
    )
    match random.randrange(5):
        case 0:
            method.conditions = _draw_literals(random, OUTSIDE_FACTS + OWN_FACTS, 1)
        case 1:
            method.subtasks.insert(0, ("beep",))
        case 2 | 3:
            edited.initial_facts ^= {random.choice(EVENT_FACTS) for _ in range(2)}
    edited.mission = _draw_mission(random) if random.random() < 0.7 else edited.mission
    return edited


def format_scenario(domain, names):
    """Return the text of the scenario, without its `world`. `names` has the scenario's name for each of `ITEMS`."""
    facts = {name: {} for name in ("f0", "f1", "f2", "g0", "g1", "dosed1", "dosed2", "complete")}
    initially = [_format_atom(atom) for atom in sorted(domain.initial_facts - {("charged",)})]
    actions = {
        name: {
            "params": {"x": "item"} if action.has_parameter else {},
            "by": action.robot,
            "when": _format_literals(action.conditions),
            "effect": _format_literals(action.effects),
            "duration": 10,
        }
        for name, action in domain.actions.items()
    }
    tasks = {
        name: {
            "params": {"x": "item"} if task.has_parameter else {},
            "methods": {
                f"method{index}": {
                    "choose": {"y": "item"} if method.has_choice else {},
                    "when": _format_literals(method.conditions),
                    "do": list(map(_format_atom, method.subtasks)),
                }
                for index, method in enumerate(task.methods)
            },
        }
        for name, task in domain.tasks.items()
    }
    text = json.dumps(
        {
            "types": ["item"],
            "objects": {"r1": "robot", "r2": "robot", **dict.fromkeys(ITEMS, "item")},
            "facts": facts | {"p": {"x": "item"}, "dirty": {"x": "item"}},
            "values": {"level": {}},
            "actions": actions,
            "tasks": tasks,
            "initially": [*initially, f"level == {2 * (('charged',) in domain.initial_facts)}"],
            "mission": list(map(_format_atom, domain.mission)),
            "done": _format_literals(domain.goal),
        }
    )
    return re.sub(rf"\b({'|'.join(names)})\b", lambda match: names[match[0]], text)


def ground_literals(literals, **binding):
    return [(ground_atom(atom, **binding), value) for atom, value in literals]


def ground_atom(atom, **binding):
    return tuple(binding.get(term, term) for term in atom)


def apply_effects(domain, call, facts):
    """Return the facts after `call`. Where two effects conflict, the addition wins."""
    effects = ground_literals(domain.actions[call[0]].effects, x=call[-1])
    return (facts - {atom for atom, value in effects if not value}) | {atom for atom, value in effects if value}


def _draw_mission(random):
    return [*random.sample([("task3",), ("task2",), ("task0", random.choice(ITEMS)), ("sweep",)], 2), ("finish",)]


def _generate_method(random, domain, task):
    has_choice = random.random() < 0.25
    terms = ["x"] * task.has_parameter + ["y"] * has_choice
    declared = {**domain.actions, **domain.tasks}
    excluded = {"clean", "finish", *DOSES}
    names = [name for name in declared if name not in excluded] + [name for name in domain.tasks if name != "sweep"]
    subtasks = [
        (name, random.choice(terms or ITEMS)) if declared[name].has_parameter else (name,)
        for name in random.choices(names, k=random.randint(0, 3))
    ]
    if not task.has_parameter and random.random() < 0.6:
        subtasks.insert(random.choice([0, 0, len(subtasks)]), (DOSES[len(domain.tasks) % len(DOSES)],))
    atoms = OUTSIDE_FACTS * 2 + OWN_FACTS + [("p", term) for term in terms] * 2
    return Method(has_choice, _draw_literals(random, atoms, random.randint(1, 2)), subtasks)


def _draw_literals(random, atoms, count):
    return list({atom: random.random() < 0.4 for atom in random.sample(atoms, count)}.items())


def _format_literals(literals):
    texts = {(("charged",), True): "level > 1", (("charged",), False): "level <= 1"}
    return [texts.get((atom, value)) or "not " * (not value) + _format_atom(atom) for atom, value in literals]


def _format_atom(atom):
    return f"{atom[0]}({', '.join(atom[1:])})"
