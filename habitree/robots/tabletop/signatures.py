"""Signatures of the facts and skills of the tabletop world."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from habitree.common.errors import describe_unknown

BIN, TABLE, FLOOR = "bin", "table", "floor"
"""Object names that are reserved for the furniture."""

FACT_SIGNATURES = {
    "reaches": ("agent", "thing"),
    "near": ("robot", "human"),
    "holds": ("agent", "box"),
    "in_bin": ("box",),
    "on": ("box", "support"),
}
SKILL_SIGNATURES = {
    "pick": ("box",),
    "place": ("box", "support"),
    "throw": ("box",),
    "push": ("box", "spot"),
    "give": ("box",),
    "take": ("box",),
    "go_to": ("thing",),
    "approach": (),
    "wait": (),
}
"""Agent arguments are omitted: the step determines the acting agent, and there is at most one human."""

SKILLS_REQUIRING_HUMAN = ("give", "take", "approach")
HUMAN_SKILLS = ("pick", "place", "throw", "wait")


@dataclass
class SceneNames:
    """Names of the scene's agents and objects, by the kinds in `FACT_SIGNATURES` and `SKILL_SIGNATURES`."""

    robots: Sequence[str]
    humans: Sequence[str]
    boxes: Collection[str]
    spots: Collection[str]
    bins: Collection[str]

    def __post_init__(self) -> None:
        self.by_kind = {
            "robot": [*self.robots],
            "human": [*self.humans],
            "agent": [*self.robots, *self.humans],
            "box": [*self.boxes],
            "spot": [*self.spots],
            "thing": [*self.boxes, *self.spots, *self.bins],
            "support": [*self.boxes, *self.spots, TABLE, FLOOR],
        }

    def find_call_error(self, skill: str, agents: Collection[str], candidates: Sequence[Collection[str]]) -> str | None:
        """Check a skill call against its signature.

        Args:
            skill: Name of the skill.
            agents: Agents that may execute it.
            candidates: For each argument, the object names that it may take.

        Returns:
            An error message, or None if every combination is valid.
        """
        if skill not in SKILL_SIGNATURES:
            return describe_unknown("tabletop skill", skill, SKILL_SIGNATURES)
        if skill in SKILLS_REQUIRING_HUMAN and not self.humans:
            return f"{skill} needs a human"
        if skill == "throw" and not self.bins:
            return "throw needs a bin: set `world.bin`"
        if skill not in HUMAN_SKILLS and agents and set(agents) <= set(self.humans):
            return f"a human cannot {skill}; they can {', '.join(HUMAN_SKILLS)}"
        candidates = [names for names in candidates if not names or not set(names) <= set(self.by_kind["agent"])]
        if len(candidates) != len(SKILL_SIGNATURES[skill]):
            return f"the skill is {skill}({', '.join(SKILL_SIGNATURES[skill])}), besides any agents"
        for kind, names in zip(SKILL_SIGNATURES[skill], candidates, strict=True):
            for name in names:
                if name not in self.by_kind[kind]:
                    hint = "see `world.boxes`, `world.spots` and `world.bin`"
                    return f"{skill} needs a {kind}, but {name} is not one: {hint}"
        return None
