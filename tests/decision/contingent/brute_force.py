"""Tiny random contingent problems, and a solver that enumerates sets of possible worlds. It imports no habitree."""

import json
import math
from itertools import product
from random import Random

FACTS = ("p", "q", "r", "s")
TASKS = ("first", "second", "third")


def generate_problem(seed):
    """Return a problem as plain data. A condition or an effect maps facts to truth values."""
    rng = Random(seed)

    def sample_literals(*counts):
        return {fact: rng.random() < 0.55 for fact in rng.sample(FACTS, rng.choice(counts))}

    hidden = rng.sample(FACTS, rng.choice([0, 1, 1, 2, 3, 3]))
    group = hidden[: rng.choice([2, 3])] if len(hidden) > 1 and rng.random() < 0.5 else []
    actions = {
        f"act{index}": {"when": sample_literals(0, 0, 1), "effect": sample_literals(0, 1, 1, 2), "observes": []}
        for index in range(4)
    }
    for index in range(rng.randint(1, 2) if hidden else 0):
        observed = rng.sample(hidden, rng.randint(1, min(2, len(hidden))))
        actions[f"look{index}"] = {"when": sample_literals(0, 0, 1), "effect": {}, "observes": observed}
    for action in actions.values():
        action["cost"] = rng.randint(1, 3 if action["observes"] else 9)
    tasks = {}
    for index, name in enumerate(TASKS if rng.random() < 0.8 else ()):
        methods = []
        for _ in range(rng.randint(2, 3)):
            subtasks = rng.choices([*actions, *TASKS[index + 1 :] * 2], k=rng.choice([0, 1, 1, 2, 2]))
            is_primitive = bool(subtasks) and all(subtask in actions for subtask in subtasks)
            is_recursive = is_primitive and rng.random() < 0.15
            is_unordered = is_primitive and not is_recursive and rng.random() < 0.4
            methods.append((sample_literals(0, 0, 1), subtasks + [name] * is_recursive, is_unordered))
        tasks[name] = {"is_chosen": rng.random() < 0.5, "methods": methods}
    return {
        "actions": actions,
        "tasks": tasks,
        "mission": [TASKS[0], *rng.sample(TASKS, rng.randint(0, 1))] if tasks else [],
        "done": sample_literals(0, 0, 1) if tasks else sample_literals(1, 2),
        "initially": [fact for fact in FACTS if fact not in hidden and rng.random() < 0.5],
        "independent": [fact for fact in hidden if fact not in group],
        "group": group,
    }


def format_scenario(problem):
    def format_literals(literals):
        return [fact if holds else f"not {fact}" for fact, holds in literals.items()]

    def format_task(task):
        methods = {
            f"way{index}": {"when": format_literals(when), "do": subtasks, "unordered": is_unordered}
            for index, (when, subtasks, is_unordered) in enumerate(task["methods"])
        }
        return {"methods": methods} | ({"chosen_by": "ann"} if task["is_chosen"] else {})

    actions = {
        name: action | {key: format_literals(action[key]) for key in ("when", "effect")}
        for name, action in problem["actions"].items()
    }
    return json.dumps(
        {
            "objects": {"robot": "robot", "ann": "human"},
            "facts": {fact: {} for fact in FACTS},
            "actions": actions,
            "tasks": {name: format_task(task) for name, task in problem["tasks"].items()},
            "unknown": problem["independent"] + [{"one_of": problem["group"]}] * bool(problem["group"]),
            "initially": problem["initially"],
            "mission": problem["mission"],
            "done": format_literals(problem["done"]),
        }
    )


def list_worlds(problem):
    """Return the equally likely initial worlds, each as the sorted tuple of its true facts."""
    alternatives = [[[], [fact]] for fact in problem["independent"]] + [[[fact] for fact in problem["group"]] or [[]]]
    worlds = ([*problem["initially"], *(fact for facts in case for fact in facts)] for case in product(*alternatives))
    return tuple(sorted(tuple(sorted(world)) for world in worlds))


def is_certain(condition, worlds):
    return all((fact in world) == holds for fact, holds in condition.items() for world in worlds)


def is_impossible(condition, worlds):
    return any(is_certain({fact: not holds}, worlds) for fact, holds in condition.items())


def list_options(problem, worlds, agenda):
    """Yield the cost and the weighted outcomes of each decision. A tuple in `agenda` holds unordered actions."""
    actions = problem["actions"]
    candidates = [(name, agenda) for name, action in actions.items() if action["observes"] or not problem["tasks"]]
    head, rest = agenda[:1] and agenda[0], agenda[1:]
    if isinstance(head, tuple):
        for index, name in enumerate(head):
            candidates.append((name, (*filter(None, [head[:index] + head[index + 1 :]]), *rest)))
    elif head in actions:
        candidates.append((head, rest))
    else:
        task = problem["tasks"][head]
        applicable = [method for method in task["methods"] if is_certain(method[0], worlds)]
        agendas = [(*([tuple(do)] if is_unordered else do), *rest) for _, do, is_unordered in applicable]
        if not task["is_chosen"]:
            yield from ((0, [(1, (worlds, each))]) for each in agendas)
        elif agendas and all(is_certain(when, worlds) or is_impossible(when, worlds) for when, _, _ in task["methods"]):
            yield 0, [(1 / len(agendas), (worlds, each)) for each in agendas]
    for name, later in candidates:
        action, classes = actions[name], {}
        if is_certain(action["when"], worlds):
            for world in worlds:
                result = tuple(fact for fact in FACTS if action["effect"].get(fact, fact in world))
                classes.setdefault(tuple(fact in result for fact in action["observes"]), []).append(result)
            yield action["cost"], [(len(each) / len(worlds), (tuple(sorted(each)), later)) for each in classes.values()]


def iterate_values(graph, values, back_up):
    """Apply `back_up` to the options of each node of `graph` until `values` converge."""
    is_changing = True
    while is_changing:
        is_changing = False
        for node in reversed(graph):
            value = back_up(graph[node])
            is_changing |= abs(value - values[node]) > 1e-12
            values[node] = value


def solve_problem(problem):
    """Return the greatest probability of success and, if that is 1, the least expected cost."""
    root = list_worlds(problem), tuple(problem["mission"])
    graph, goals, pending = {}, set(), [root]
    for node in pending:
        if not node[1] and is_certain(problem["done"], node[0]):
            goals.add(node)
        elif node not in graph:
            graph[node] = list(list_options(problem, *node))
            pending += [successor for _, outcomes in graph[node] for _, successor in outcomes]

    def compute_mean(outcomes, values):
        return sum(probability * values[successor] for probability, successor in outcomes)

    success = dict.fromkeys(graph, 0.0) | dict.fromkeys(goals, 1.0)
    iterate_values(graph, success, lambda options: max((compute_mean(o, success) for _, o in options), default=0.0))
    if success[root] < 1 - 1e-8:
        return success[root], math.nan
    safe_graph = {node: options for node, options in graph.items() if success[node] > 1 - 1e-8}
    costs = dict.fromkeys(graph, math.inf) | dict.fromkeys([*safe_graph, *goals], 0.0)
    iterate_values(safe_graph, costs, lambda options: min(cost + compute_mean(o, costs) for cost, o in options))
    return 1.0, costs[root]
