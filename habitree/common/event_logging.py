"""The loggers of what an executive starts, fails and refuses.

Callers also learn of these events from results and exceptions, so they are not printed unless logging is configured.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from habitree.common.errors import HabitreeError

EVENT_LOGGER_NAME = "habitree.executive"

logging.getLogger(EVENT_LOGGER_NAME).addHandler(logging.NullHandler())
step_logger = logging.getLogger(f"{EVENT_LOGGER_NAME}.steps")
intention_logger = logging.getLogger(f"{EVENT_LOGGER_NAME}.intentions")
call_logger = logging.getLogger(f"{EVENT_LOGGER_NAME}.calls")


@contextmanager
def log_refusal(call_name: str) -> Iterator[None]:
    """Log a HabitreeError from the block or the decorated function as a refusal of `call_name`, and raise it again."""
    try:
        yield
    except HabitreeError as error:
        call_logger.warning("%s refused: %s", call_name, error)
        raise
