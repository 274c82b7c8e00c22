"""Garbage collection control, so that a long search does not stall other threads.

Collecting millions of nodes, or freeing them at once, holds the interpreter lock for about a second. The collector is
therefore disabled while a large workspace exists, and a background thread frees it item by item.
"""

import gc
import threading
from typing import Any


class Workspace:
    """The `containers` of one search: dictionaries, sets and lists."""

    _lock = threading.Lock()
    _large_count = 0
    _was_gc_enabled = False

    def __init__(self, *containers: Any) -> None:
        self.containers = list(containers)
        self._is_large = False

    def __len__(self) -> int:
        return sum(map(len, self.containers))

    def suspend_gc(self) -> None:
        """Disable garbage collection until this workspace has been freed."""
        if not self._is_large:
            self._is_large = True
            with Workspace._lock:
                if not Workspace._large_count:
                    Workspace._was_gc_enabled = gc.isenabled()
                    gc.disable()
                Workspace._large_count += 1

    def release_memory(self) -> None:
        """Free a large workspace in a background thread."""
        if self._is_large:
            try:
                threading.Thread(target=self._free_items, name="habitree-freeing", daemon=True).start()
            except RuntimeError:  # there is no memory left for a thread
                self._free_items()

    def _free_items(self) -> None:
        for container in self.containers:
            while container:
                item = container.popitem() if isinstance(container, dict) else container.pop()
                if isinstance(item, tuple) and isinstance(item[-1], list):
                    self.containers.append(item[-1])
        with Workspace._lock:
            Workspace._large_count -= 1
            if not Workspace._large_count and Workspace._was_gc_enabled:
                gc.enable()
