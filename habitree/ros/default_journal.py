"""The journal that the node keeps when its `journal` parameter is `auto`."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from habitree.common.errors import InputError
from habitree.trees.executive import Executive
from habitree.trees.intention import Goal
from habitree.trees.persistence.journal_file import list_journal_paths


def create_journal_path(node_name: str, scenario_source: str) -> Path:
    """Return the journal's path under `ROS_HOME`, and create its directory.

    Args:
        node_name: The node's fully qualified name.
        scenario_source: The scenario's bundled name or absolute path.

    Raises:
        InputError: If the directory cannot be created.
    """
    directory = Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / "habitree"
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {directory}: {error.strerror}; set the parameter `journal`") from None
    identity = "\0".join([os.environ.get("ROS_DOMAIN_ID", "0"), node_name, scenario_source])
    return directory / f"{Path(scenario_source).stem}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]}.db"


@contextmanager
def delete_finished_journal(executive: Executive, path: Path) -> Iterator[None]:
    """Delete the journal at `path` after the block if a mission has ended and the run's end has left no goal open.

    The next start then runs the mission again.
    """
    open_goals: list[Goal] = []
    executive.root.stop_listeners.append(lambda: open_goals.extend(executive.list_intentions()))
    try:
        yield
    finally:
        summary = executive.summary
        if executive.root.final_status and not open_goals and (summary.missions_done or summary.missions_failed):
            for journal_path in list_journal_paths(path):
                journal_path.unlink(missing_ok=True)
