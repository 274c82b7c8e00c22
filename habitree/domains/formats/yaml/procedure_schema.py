"""The pydantic schema of the YAML keys for procedures and their statements."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, create_model, model_validator

from habitree.common.plugins import check_reference
from habitree.domains.formats.yaml.document import Section, StringList
from habitree.domains.model import statements as syntax

split_names = BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value)
Names = Annotated[list[str], split_names]
"""A list, or one string with commas or spaces between the names."""
Reference = Annotated[str, AfterValidator(check_reference)]


class _Statement(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        """Expand a string to a `call` statement, and a py_trees behaviour to a `behaviour` statement."""
        return {"call": data} if isinstance(data, str) else {"behaviour": data} if hasattr(data, "tick") else data


def _convert_number_to_string(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _wrap_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str) or hasattr(value, "tick") else value


if TYPE_CHECKING:
    Body = list[Any]
else:
    Body = Annotated[list["StatementSection"], BeforeValidator(_wrap_in_list)]

_CONDITION_CLASSES = syntax.Achieve, syntax.Test, syntax.Wait, syntax.Preserve, syntax.Maintain, syntax.While
CONDITIONS = {cls.keyword: cls for cls in (*_CONDITION_CLASSES, syntax.If)}
EFFECTS = ("assert", "retract")
AMOUNTS = {cls.keyword: cls for cls in (syntax.Sleep, syntax.Loop, syntax.Retry, syntax.Timeout, syntax.Every)}
BLOCKS = {cls.keyword: cls for cls in (syntax.Sequence, syntax.Parallel, syntax.Choice, syntax.Race)}
POST_KEYS = ("priority", "deadline")
BODY_KEYS = ("do", "then", "else")
BODY_KEYS_BY_KEYWORD: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("preserve", "maintain", "while", "loop", "retry", "timeout", "every", "finally"), ("do",)),
    "if": ("then", "else"),
}
"""The keys of a statement's nested statements. Only the first is required."""

_FIELDS: dict[str, Any] = {
    **dict.fromkeys((*CONDITIONS, *EFFECTS), (Annotated[StringList, BeforeValidator(_convert_number_to_string)], [])),
    **dict.fromkeys((*AMOUNTS, "call", "skill", "fail", "post", *POST_KEYS), (str, "")),
    **dict.fromkeys((*BLOCKS, "finally", *BODY_KEYS), (Body, [])),
    "behaviour": (Any, None),
}
StatementSection = create_model("StatementSection", __base__=_Statement, __module__=__name__, **_FIELDS)


class ProcedureSection(Section):
    """One entry of `procedures`."""

    params: dict[str, str] = {}
    on: StringList = []
    achieves: StringList = []
    tests: StringList = []
    choose: dict[str, str] = {}
    when: StringList = []
    priority: float = 2
    uses: Names | None = None
    do: Body = []
    python: Reference | None = None
    effect: StringList = []


class ProceduresSection(Section):
    """The top-level keys that concern procedures."""

    procedures: dict[str, ProcedureSection] = {}
    resources: dict[str, Names] = {}
    functional: Names = []
    events: Names = []
