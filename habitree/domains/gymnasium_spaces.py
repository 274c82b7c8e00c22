"""Validation of Gymnasium's discrete spaces and action masks, and conversion of observations to hashable states."""

from collections.abc import Hashable, Mapping, Set
from itertools import compress
from typing import Any

from habitree.common.errors import InputError

MASKED = "(masked)"
"""The predicate, with an action index as its argument, of a masked action. It is in no learner's state."""


def read_action_mask(mask: Any, actions: range) -> list[int]:
    """List the actions that a Gymnasium action mask allows.

    Args:
        mask: An entry for each of `actions`, in order: 1 or True if it is allowed, else 0 or False. None allows all.
        actions: The members of the action space.

    Returns:
        The allowed actions, of which there is at least one.

    Raises:
        InputError: `mask` has another length or other entries, or allows no action.
    """
    if mask is None:
        return list(actions)
    entries = mask.tolist() if hasattr(mask, "tolist") else mask
    if not isinstance(entries, list | tuple) or len(entries) != len(actions) or any(e not in (0, 1) for e in entries):
        raise InputError(f"action_mask must hold a 0 or a 1 for each of {len(actions)} actions, but is {mask!r:.200}")
    if not any(entries):
        raise InputError("action_mask allows no action, though the episode has not ended")
    return list(compress(actions, entries))


def get_action_range(space: Any) -> range:
    """Return the actions of `space`, or raise InputError if it is not a Discrete space."""
    from gymnasium.spaces import Discrete

    if not isinstance(space, Discrete):
        raise InputError(f"the action space must be discrete (a Discrete), but it is {space}")
    return range(int(space.start), int(space.start + space.n))


def check_discrete(space: Any) -> None:
    """Raise InputError if the observation `space` has a continuous component."""
    from gymnasium import spaces

    if isinstance(space, spaces.Tuple | spaces.Dict):
        for subspace in space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces:
            check_discrete(subspace)
    elif not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        description = f"a Box of shape {space.shape}" if isinstance(space, spaces.Box) else space
        raise InputError(
            f"the observation space must be discrete, but it has {description}; "
            "gymnasium.wrappers.DiscretizeObservation divides a bounded Box into bins"
        )


def make_hashable(state: Any) -> Hashable:
    """Convert `state` to a hashable value.

    Args:
        state: An observation.

    Returns:
        `state` if it is hashable, or else a copy with tuples for arrays and lists, and frozensets for sets and
        mappings.

    Raises:
        InputError: `state` is NaN, or contains an unhashable object of another type.
    """
    if hasattr(state, "tolist"):
        state = state.tolist()
    try:
        hash(state)
    except TypeError:
        if isinstance(state, Set):
            return frozenset(state)
        if isinstance(state, Mapping):
            return frozenset((key, make_hashable(value)) for key, value in state.items())
        if isinstance(state, list | tuple):
            return tuple(map(make_hashable, state))
        raise InputError(f"a state must be hashable, but this is a {type(state).__name__}") from None
    if state != state:
        raise InputError("a state cannot be NaN")
    return state  # type: ignore[no-any-return]
