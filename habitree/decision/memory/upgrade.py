"""Converts the parts of a memory from one format version to the next."""

from collections.abc import Callable, Mapping, Sequence

from habitree.decision.memory.contents import Part
from habitree.decision.memory.ground_plans import convert_ground_plans
from habitree.decision.memory.model_upgrade import convert_models

type UpgradeStep = Callable[[Sequence[Part]], Sequence[Part]]

UPGRADE_STEPS: Mapping[int, Sequence[UpgradeStep]] = {
    1: [
        convert_ground_plans,
        convert_models,
    ]
}
"""By version, the steps that convert its parts to those of the next version."""


def upgrade_parts(parts: Sequence[Part], version: int) -> Sequence[Part]:
    """Return `parts`, which were read from a file of format `version`, in the current format."""
    for step in (
        step for source_version, steps in UPGRADE_STEPS.items() if source_version >= version for step in steps
    ):
        parts = step(parts)
    return parts
