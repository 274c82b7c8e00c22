"""The schema of the YAML keys that declare a domain and its problem."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from habitree.domains.formats.yaml.document import Section, StringList

DECLARATION_KEYS = ("types", "facts", "values", "actions", "tasks", "objects")

Params = dict[str, str]
Weight = Annotated[float, Field(ge=0)]


class ActionSection(Section):
    """An entry of `actions`."""

    params: Params = {}
    by: StringList = []
    when: StringList = []
    invariant: StringList = Field(default=[], alias="while")
    effect: StringList = []
    observes: StringList = []
    duration: str = "1"
    cost: str | None = None
    skill: str | None = None
    repeatable: bool = True
    acquires: StringList = []


class MethodSection(Section):
    """An entry of a task's `methods`."""

    choose: Params = {}
    when: StringList = []
    do: StringList = []
    unordered: bool = False
    overlap: bool | None = None
    order_by: str | None = None
    once: bool = False


class TaskSection(Section):
    """An entry of `tasks`."""

    params: Params = {}
    chosen_by: str | None = None
    acquires: StringList = []
    methods: dict[str, MethodSection]


class SharedResourceSection(Section):
    """An entry of `shared_resources`."""

    params: Params = {}
    capacity: int = Field(default=1, ge=1)


class UnknownSection(Section):
    """An entry of `unknown`: a `one_of` group, or a string, which stands for its `facts`."""

    facts: StringList = []
    one_of: StringList = []


UnknownEntry = Annotated[
    UnknownSection, BeforeValidator(lambda item: {"facts": item} if isinstance(item, str) else item)
]
UnknownEntries = Annotated[list[UnknownEntry], BeforeValidator(lambda item: item if isinstance(item, list) else [item])]


class RuleSection(Section):
    """A social rule that has only a weight."""

    weight: Weight = 1.0


class AgentRuleSection(RuleSection):
    """A social rule that applies to the agents in `of`."""

    of: StringList = []


class SequenceSection(RuleSection):
    """An entry of `social.undesirable_sequences`."""

    params: Params = {}
    calls: StringList


class StateSection(RuleSection):
    """An entry of `social.undesirable_states`."""

    when: StringList


class LastResortSection(RuleSection):
    """An entry of `social.last_resort`, whose `method` is written as `task.method`."""

    method: str


class SocialSection(Section):
    """The `social` key."""

    wasted_time: AgentRuleSection | None = None
    effort_balance: AgentRuleSection | None = None
    intricacy: RuleSection | None = None
    duration: RuleSection | None = None
    undesirable_sequences: list[SequenceSection] = []
    undesirable_states: list[StateSection] = []
    last_resort: list[LastResortSection] = []


class BeliefsSection(Section):
    """One human's entry of `beliefs`."""

    initially: StringList = []
    sees: StringList = []


class TellingSection(Section):
    """The `telling` key, which configures the actions that correct false beliefs."""

    by: str | None = None
    duration: Weight = 2.0


class HddlSection(Section):
    """The `pddl` or `hddl` key: the files, and the types whose objects are agents."""

    domain: StringList = []
    problem: str | None = None
    robots: StringList = []
    humans: StringList = []


def _reject_initial_value(params: Any) -> Any:
    if isinstance(params, str):
        raise ValueError(f"expected its parameters, or {{}} for none; set it under `initially`, as NAME = {params}")
    return params


class ProblemSection(Section):
    """The top-level keys that declare the domain and the problem."""

    types: dict[str, str | None] = {}
    facts: dict[str, Params | None] = {}
    values: dict[str, Annotated[Params | None, BeforeValidator(_reject_initial_value)]] = {}
    data: dict[str, Params | None] = {}
    shared_resources: dict[str, SharedResourceSection] = {}
    actions: dict[str, ActionSection] = {}
    tasks: dict[str, TaskSection] = {}
    objects: dict[str, str] = {}
    initially: StringList = []
    unknown: UnknownEntries = []
    mission: StringList = []
    overlap: bool = False
    done: StringList = []
    rewards: dict[str, float] = {}
    social: SocialSection = Field(default_factory=SocialSection)
    beliefs: dict[str, BeliefsSection] = {}
    telling: TellingSection = Field(default_factory=TellingSection)
    hddl: HddlSection | None = None
    pddl: HddlSection | None = None

    @property
    def domain_files(self) -> HddlSection | None:
        """The `pddl` or `hddl` key. Either takes both languages."""
        return self.pddl or self.hddl
