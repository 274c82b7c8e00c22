"""A brute-force enumeration of all plans of a small problem, and a generator of random problems."""

import random

from habitree.domains.logic.expressions import iterate_bindings
from habitree.domains.logic.state import ground_pattern


def enumerate_plans(problem, max_method_count=100):
    """Yield each plan as its calls, its methods, and the state after each call."""
    network = {(i,): (call, {(j,) for j in range(i)}) for i, call in enumerate(problem.mission)}
    return _expand_network(problem, max_method_count, problem.initially, network, (), (), (), ())


def _expand_network(problem, max_count, state, network, focus, calls, methods, states):
    """`network` has each call with its predecessors. `focus` forces a method's first step to follow its selection."""
    if not network and (problem.done is None or problem.done.evaluate(state, {})):
        yield calls, methods, states
    for key, (call, predecessors) in network.items():
        if key[: len(focus)] != focus or any(
            other[: len(predecessor)] == predecessor for predecessor in predecessors for other in network
        ):
            continue
        rest = {other: entry for other, entry in network.items() if other != key}
        if call[0] in problem.actions:
            if prediction := problem.create_step(call).predict_result(state):
                successor = state.copy()
                successor.apply_changes(prediction.changes)
                yield from _expand_network(
                    problem, max_count, successor, rest, (), (*calls, call), methods, (*states, successor)
                )
            continue
        task = problem.tasks[call[0]]
        for method in task.methods if len(methods) < max_count else ():
            cases = map(dict, iterate_bindings(method.query.variables, dict(zip(task.params, call[1:], strict=True))))
            bindings = [case for case in cases if method.query.condition.evaluate(state, case)]
            for binding in bindings[: 1 if method.once or task.chooser else None]:
                inner = {
                    (*key, i): (
                        ground_pattern(pattern, binding),
                        {(*key, j) for j in range(i) if method.ordering is None},
                    )
                    for i, pattern in enumerate(method.subtasks)
                }
                used = (*methods, (task.name, method.name))
                yield from _expand_network(
                    problem, max_count, state, rest | inner, key if inner else (), calls, used, states
                )
            if bindings and task.chooser:
                break


def generate_scenario(seed, unordered=0.0, choices=0.0, recursive=False):
    rng = random.Random(seed)

    def draw_fact(terms):
        name, arity = rng.choice([("p", 1), ("q", 1), ("r", 2), ("fixed", 2), ("flag", 0)])
        return f"{name}({', '.join(rng.choices([*terms, *terms, 'a'], k=arity))})"

    def draw_literal(terms):
        if rng.random() < 0.1:
            return f"{rng.choice(terms)} {rng.choice(['==', '!='])} {rng.choice([*terms, 'b'])}"
        if rng.random() < 0.1:
            quantifier = rng.choice(["any", "not any", "all"])
            return f"{quantifier}({draw_fact([*terms, 'z'])} or {draw_fact(terms)} for z in thing)"
        return "not " * (rng.random() < 0.4) + draw_fact(terms)

    def draw_effect(terms):
        while (text := draw_fact([*terms, "z"] if (is_loop := rng.random() < 0.1) else terms)).startswith("fixed"):
            pass
        text = "not " * (rng.random() < 0.4) + text
        return f"all({text} for z in thing if {draw_fact(['z'])})" if is_loop else text

    def draw_list(draw, terms, max_count):
        return [draw(terms) for _ in range(rng.randint(0, max_count))]

    def draw_method(names):
        calls = [f"{rng.choice(names)}({rng.choice('xuv')})" for _ in range(rng.choice([0, 1, 2, 2]))]
        return {
            "choose": {"u": rng.choice(["thing", "special"]), "v": "special"},
            "when": draw_list(draw_literal, ["x", "u", "v"], 2),
            "do": calls,
            "unordered": rng.random() < unordered,
            "once": rng.random() < choices,
        }

    actions = {
        f"act{i}": {
            "params": {"x": "thing"},
            "by": rng.choice(["bot", "ann"]),
            "when": draw_list(draw_literal, ["x"], 1),
            "effect": [draw_effect(["x"]), *draw_list(draw_effect, ["x"], 2)],
            "cost": rng.choice([0, 1, 2, 5, "price(x)"]),
        }
        for i in range(4)
    }
    tasks = {}
    for name in ("low", "other", "high"):
        names = [*actions, *[*tasks] * 2] if name == "high" else list(actions)
        names += [name, "low"] * recursive
        tasks[name] = {"params": {"x": "thing"}, "methods": {f"m{i}": draw_method(names) for i in range(2)}}
        if rng.random() < choices:
            tasks[name]["chosen_by"] = "ann"
    unary, binary = {"x": "thing"}, {"x": "thing", "y": "thing"}
    return {
        "types": {"thing": "object", "special": "thing"},
        "objects": {"bot": "robot", "ann": "human", "a": "thing", "b": "special", "c": "special"},
        "facts": {"p": unary, "q": unary, "r": binary, "fixed": binary, "flag": {}},
        "values": {"price": unary},
        "actions": actions,
        "tasks": tasks,
        "initially": [*{draw_fact(["a", "b", "c"]): 0 for _ in range(14)}, "price(a) = 3", "price(b) = 1"],
        "mission": [f"high({rng.choice('abc')})", f"low({rng.choice('abc')})"],
        "done": draw_list(draw_literal, ["a", "b", "c"], 2),
    }
