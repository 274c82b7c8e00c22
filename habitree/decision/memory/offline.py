"""Opens a memory without an executive, for the rules that all missions of a domain share."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from habitree.decision.config.settings import StateSettings
from habitree.decision.memory.checkpoint import Member, Memory
from habitree.decision.memory.contents import Contents
from habitree.decision.memory.file import MemoryFile, read_memory
from habitree.decision.memory.migration import FactStateConverter
from habitree.domains.learnt import Persistent
from habitree.domains.model.problem import Problem


def load_components(path: str | Path, problem: Problem, components: Mapping[str, Persistent]) -> None:
    """Load `components` from a memory file, which is neither locked nor written.

    Args:
        path: The file.
        problem: A problem of the domain. Its objects and its goal need not be those of the file.
        components: By part name, components whose tables belong to no mission.

    Raises:
        InputError: The file is missing or invalid, or belongs to an Agent or an unrelated domain.
    """
    _create_memory(problem, components).recall_scenario(read_memory(path), str(path))


@contextmanager
def update_components(
    path: str | Path, problem: Problem, components: Mapping[str, Persistent], name: str, source: str
) -> Iterator[None]:
    """Lock a memory file and load `components`. Save them when the block ends without an error, or is interrupted.

    Args:
        path: The file, which need not exist. Its other parts are kept.
        problem: A problem of the domain.
        components: By part name, components whose tables belong to no mission.
        name: The name of the domain, for a new file.
        source: The path of the domain, for a new file.

    Raises:
        InputError: The file is invalid or in use, or belongs to an Agent or an unrelated domain.
        LimitError: The file cannot be written.
    """
    memory = _create_memory(problem, components)
    with closing(MemoryFile(path)) as file:
        contents = file.initial_contents or Contents({"scenario": {"name": name, "source": source, "purpose": ""}}, [])
        memory.recall_scenario(contents, file.name, name)
        if memory.dropped_counts:
            memory.report_dropped_rows(file.name, f" {file.create_backup()} has them all.")
        try:
            yield
        except KeyboardInterrupt:
            file.write(memory.create_snapshot(contents.metadata))
            raise
        file.write(memory.create_snapshot(contents.metadata))


def _create_memory(problem: Problem, components: Mapping[str, Persistent]) -> Memory:
    converter = FactStateConverter(problem, StateSettings(), {}, "")
    return Memory(Member(name, component, converter) for name, component in components.items())
