"""Small PDDL domains, each with a generator of problems of any size."""

from itertools import pairwise
from random import Random


def format_action(name, parameters, precondition, effect):
    return f"(:action {name} :parameters ({parameters}) :precondition (and {precondition}) :effect (and {effect}))"


def format_domain(types, predicates, *actions):
    return f"(define (domain d) (:requirements :adl) (:types {types}) (:predicates {predicates}) {' '.join(actions)})"


def format_problem(objects, facts, goals):
    declarations = " ".join(f"{' '.join(names)} - {type_name}" for type_name, names in objects.items())
    sections = f"(:objects {declarations}) (:init {' '.join(facts)}) (:goal (and {' '.join(goals)}))"
    return f"(define (problem p) (:domain d) {sections})"


def list_names(prefix, count):
    return [f"{prefix}{index}" for index in range(count)]


STACKS = format_domain(
    "box",
    "(top ?a - box) (grounded ?a - box) (rests ?a ?b - box) (held ?a - box) (idle)",
    format_action(
        "lift",
        "?a - box",
        "(top ?a) (grounded ?a) (idle)",
        "(held ?a) (not (top ?a)) (not (grounded ?a)) (not (idle))",
    ),
    format_action("lower", "?a - box", "(held ?a)", "(top ?a) (grounded ?a) (idle) (not (held ?a))"),
    format_action(
        "put_on",
        "?a ?b - box",
        "(held ?a) (top ?b)",
        "(rests ?a ?b) (top ?a) (idle) (not (held ?a)) (not (top ?b))",
    ),
    format_action(
        "take_off",
        "?a ?b - box",
        "(rests ?a ?b) (top ?a) (idle)",
        "(held ?a) (top ?b) (not (rests ?a ?b)) (not (top ?a)) (not (idle))",
    ),
)


def generate_stacks(size):
    """Rearrange two towers of `size` boxes in all."""
    random, boxes = Random(size), list_names("box", size)

    def draw_towers():
        order = random.sample(boxes, size)
        for tower in filter(None, (order[: size // 3], order[size // 3 :])):
            yield from (f"(grounded {tower[0]})", f"(top {tower[-1]})")
            yield from (f"(rests {upper} {lower})" for lower, upper in pairwise(tower))

    return format_problem({"box": boxes}, ["(idle)", *draw_towers()], list(draw_towers()))


ASSEMBLY_LINE = format_domain(
    "station bolt frame",
    "(at ?s - station) (belt ?a ?b - station) (stocked ?b - bolt ?s - station) (carried ?b - bolt) (loose ?b - bolt) "
    "(waits ?f - frame ?s - station) (fixed ?f - frame)",
    format_action("advance", "?a ?b - station", "(at ?a) (belt ?a ?b)", "(at ?b) (not (at ?a))"),
    format_action("collect", "?b - bolt ?s - station", "(at ?s) (stocked ?b ?s)", "(carried ?b) (not (stocked ?b ?s))"),
    format_action(
        "fix",
        "?f - frame ?b - bolt ?s - station",
        "(at ?s) (waits ?f ?s) (carried ?b) (loose ?b)",
        "(fixed ?f) (not (loose ?b))",
    ),
)


def generate_assembly_line(size):
    """A one-way belt: all `size` bolts must be collected before its end, where the frames wait."""
    random, stations = Random(size), list_names("station", size + 2)
    bolts, frames = list_names("bolt", size), list_names("frame", size)
    facts = [f"(at {stations[0]})", *(f"(belt {a} {b})" for a, b in pairwise(stations))]
    facts += [f"(stocked {bolt} {random.choice(stations[:-1])}) (loose {bolt})" for bolt in bolts]
    facts += [f"(waits {frame} {stations[-1]})" for frame in frames]
    objects = {"station": stations, "bolt": bolts, "frame": frames}
    return format_problem(objects, facts, [f"(fixed {frame})" for frame in frames])


RATIONS = format_domain(
    "cell device",
    "(spare ?c - cell) (strong ?c - cell) (heavy ?d - device) (light ?d - device) (powered ?d - device)",
    format_action("fit_light", "?c - cell ?d - device", "(light ?d) (spare ?c)", "(powered ?d) (not (spare ?c))"),
    format_action(
        "fit_heavy", "?c - cell ?d - device", "(heavy ?d) (strong ?c) (spare ?c)", "(powered ?d) (not (spare ?c))"
    ),
)


def generate_rations(size):
    """A scarce resource: only the strong cells power the heavy devices, and none is left over."""
    strong, weak, heavy, light = (list_names(prefix, size) for prefix in ("big", "small", "motor", "lamp"))
    facts = [f"(spare {cell})" for cell in strong + weak] + [f"(strong {cell})" for cell in strong]
    facts += [f"(heavy {device})" for device in heavy] + [f"(light {device})" for device in light]
    objects = {"cell": strong + weak, "device": light + heavy}
    return format_problem(objects, facts, [f"(powered {device})" for device in light + heavy])


DOORS = format_domain(
    "room parcel",
    "(at ?r - room) (door ?a ?b - room) (shut ?r - room) (lies ?p - parcel ?r - room) (held ?p - parcel)",
    format_action("walk", "?a ?b - room", "(at ?a) (door ?a ?b) (not (shut ?b))", "(at ?b) (not (at ?a))"),
    format_action("unlock", "?a ?b - room", "(at ?a) (door ?a ?b) (shut ?b)", "(not (shut ?b))"),
    format_action(
        "pick",
        "?p - parcel ?r - room",
        "(at ?r) (lies ?p ?r) (forall (?other - parcel) (not (held ?other)))",
        "(held ?p) (not (lies ?p ?r))",
    ),
    format_action("drop", "?p - parcel ?r - room", "(at ?r) (held ?p)", "(lies ?p ?r) (not (held ?p))"),
)


def generate_doors(size):
    """Deliver `size` parcels, one at a time, in a tree of rooms of which half are shut."""
    random, rooms, parcels = Random(size), list_names("room", 2 * size + 1), list_names("parcel", size)
    edges = [(room, random.choice(rooms[:index][-3:])) for index, room in enumerate(rooms) if index]
    facts = [f"(at {rooms[0]})", *(f"(door {a} {b}) (door {b} {a})" for a, b in edges)]
    facts += [f"(shut {room})" for room in rooms[1::2]] + [f"(lies {each} {random.choice(rooms)})" for each in parcels]
    goals = [f"(lies {parcel} {random.choice(rooms)})" for parcel in parcels]
    return format_problem({"room": rooms, "parcel": parcels}, facts, goals)


SHUTTLE = format_domain(
    "stop rider",
    "(at ?s - stop) (origin ?r - rider ?s - stop) (target ?r - rider ?s - stop) (aboard ?r - rider) (home ?r - rider)",
    format_action("go", "?a ?b - stop", "(at ?a) (not (= ?a ?b))", "(at ?b) (not (at ?a))"),
    format_action(
        "open",
        "?s - stop",
        "(at ?s)",
        "(forall (?r - rider) (when (and (aboard ?r) (target ?r ?s)) (and (home ?r) (not (aboard ?r))))) "
        "(forall (?r - rider) (when (and (origin ?r ?s) (not (home ?r))) (aboard ?r)))",
    ),
)


def generate_shuttle(size):
    """Conditional effects, and a quantified goal."""
    random, stops, riders = Random(size), list_names("stop", size + 1), list_names("rider", size)
    trips = {rider: random.sample(stops, 2) for rider in riders}
    facts = [f"(at {stops[0]})", *(f"(origin {rider} {a}) (target {rider} {b})" for rider, (a, b) in trips.items())]
    return format_problem({"stop": stops, "rider": riders}, facts, ["(forall (?r - rider) (home ?r))"])


DOMAINS = {
    "stacks": (STACKS, generate_stacks),
    "assembly_line": (ASSEMBLY_LINE, generate_assembly_line),
    "rations": (RATIONS, generate_rations),
    "doors": (DOORS, generate_doors),
    "shuttle": (SHUTTLE, generate_shuttle),
}
