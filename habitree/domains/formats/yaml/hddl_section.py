"""The `pddl` and `hddl` keys, which load a scenario's domain, facts and mission from PDDL or HDDL files."""

from dataclasses import replace
from pathlib import Path

from habitree.common.errors import Diagnostic, InputError, describe_unknown
from habitree.domains.formats.hddl.files import find_domain_file, read_definition
from habitree.domains.formats.hddl.reader import HddlReader
from habitree.domains.formats.yaml.document import Document, KeyPath
from habitree.domains.formats.yaml.expression_parser import split_commas
from habitree.domains.formats.yaml.schema import DECLARATION_KEYS, HddlSection, ProblemSection
from habitree.domains.formats.yaml.symbol_table import DERIVED_KIND, Signature, SymbolTable
from habitree.domains.model.actions import DEFAULT_ROBOT
from habitree.domains.model.problem import Problem


def read_hddl_section(section: ProblemSection, document: Document, symbols: SymbolTable) -> Problem | None:
    """Read the files that `section.domain_files` names.

    Args:
        section: The scenario's validated keys.
        document: Receives the diagnostics, and the paths of the files.
        symbols: Receives their names, so that the scenario's other keys can use them.

    Returns:
        The problem, or None if a file is invalid.
    """
    files, section_key = section.domain_files, "pddl" if section.pddl else "hddl"
    assert files is not None
    if section.pddl and section.hddl:
        document.report_error(("pddl",), "give `pddl` or `hddl`, not both")
    for key in DECLARATION_KEYS:
        if getattr(section, key):
            document.report_error(
                (key,), f"this comes from the `{section_key}` files, and cannot be given here as well"
            )
    try:
        paths = _list_files(files, section_key, document)
        reader = HddlReader(read_definition(path, document.root.find_location(key)) for path, key in paths.items())
        problem = reader.build_problem()
        document.files += [path.resolve() for path in paths]
    except InputError as error:
        document.diagnostics += error.diagnostics
        return None
    formulas = reader.formulas
    symbols.closed_types = set(formulas.tested_types)  # a type is not an agent merely because it is named `robot`
    agents: dict[str, list[str]] = {"robots": [], "humans": []}
    for key, members in agents.items():
        for type_name in (type_name for text in getattr(files, key) for type_name in split_commas(text)):
            if kind := formulas.types.get_spelling(type_name):
                members.extend(objects := formulas.list_members(frozenset([kind])))
                symbols.closed_types |= objects.open_types
            else:
                document.report_error(
                    (section_key, key), describe_unknown("type", type_name, formulas.types.definitions)
                )
    for kind in formulas.types.definitions:
        symbols.parents.setdefault(kind, "object")
    for kind, parents in formulas.types.definitions.items():  # a scenario's types have one parent
        if parents and kind != "object" and not symbols.is_subtype(min(parents), kind):
            symbols.parents[kind] = min(parents)
    symbols.objects = {name: min(object_types) for name, object_types in formulas.objects.definitions.items()}
    declared = {
        "action": {name: action.params for name, action in problem.actions.items()},
        "task": {name: task.params for name, task in problem.tasks.items()},
        "value": problem.values,
        "fact": problem.facts,
        DERIVED_KIND: {name: formulas.predicates.definitions[name] for name in formulas.strata},
    }
    symbols.constants = reader.constants
    symbols.strata.update(formulas.strata)
    for kind, table in declared.items():
        for name, params in table.items():
            symbols.signatures[name] = Signature(kind, {param[1:]: "object" for param in params})
    all_agents = {*agents["robots"], *agents["humans"]}
    actions = {}
    for name, action in problem.actions.items():
        agent_params = tuple(param for param, objects in action.params.items() if objects and all_agents >= {*objects})
        actions[name] = replace(action, by=agent_params or (DEFAULT_ROBOT,))
    return replace(problem, actions=actions, humans=tuple(agents["humans"]))


def _list_files(files: HddlSection, section_key: str, document: Document) -> dict[Path, KeyPath]:
    """Return each file with the key that names it. The default domain is the one beside the problem."""
    domain_key, problem_key = (section_key, "domain"), (section_key, "problem")
    paths: dict[Path, KeyPath] = {document.get_base_directory(domain_key) / name: domain_key for name in files.domain}
    if files.problem:
        problem_path = document.get_base_directory(problem_key) / files.problem
        if not paths and (domain_path := find_domain_file(problem_path)):
            paths[domain_path] = problem_key
        paths[problem_path] = problem_key
    if not paths:
        raise InputError(
            Diagnostic(f"{section_key}.domain: this key is missing", document.root.find_location(domain_key))
        )
    return paths
