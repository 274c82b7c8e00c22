"""JSON Schemas for editors, generated from the pydantic models that validate the files."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from habitree.common.plugins import REFERENCE_PATTERN, PluginRegistry
from habitree.domains.bundled import list_bundled_scenarios
from habitree.robots.registry import WORLDS
from habitree.robots.world import World
from habitree.scenario.loader import ScenarioFile

Schema = dict[str, Any]

_SCALAR: Schema = {"type": ["string", "number", "boolean"]}  # `3` is text to habitree, but a number to an editor
_SCALAR_LIST: Schema = {"type": "array", "items": _SCALAR}
_NULL: Schema = {"type": "null"}


class _InputGenerator(GenerateJsonSchema):
    """Describes the accepted YAML input, including shorthands, rather than the validated model.

    No key is required, because an included file may provide it.
    """

    def field_is_required(self, field: Any, total: bool) -> bool:
        return False

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: Any) -> Schema:
        return super().str_schema(schema) | _SCALAR

    def model_field_schema(self, schema: Any) -> Schema:
        return _allow_null(super().model_field_schema(schema))

    def dict_schema(self, schema: Any) -> Schema:
        result = super().dict_schema(schema)
        if isinstance(values := result.get("additionalProperties"), dict):
            result["additionalProperties"] = _allow_null(values)
        return result

    def model_schema(self, schema: Any) -> Schema:
        result = super().model_schema(schema)
        if result.get("additionalProperties") is False:
            # An editor parses `{do: go(a, b)}` with a null key `b)`, so only unknown keys with a value are errors.
            fields = next((option for option in result.get("anyOf", ()) if "properties" in option), result)
            del result["additionalProperties"]
            fields["additionalProperties"] = {**_NULL, "errorMessage": "unknown key"}
        return result

    def function_before_schema(self, schema: Any) -> Schema:
        """Accept the shorthands that a validator rewrites, such as `by: robot` for `by: [robot]`."""
        validator, result = schema["function"]["function"], self.generate_inner(schema["schema"])
        shorthands = [
            option for option, sample in ((_SCALAR, "1"), (_SCALAR_LIST, ["1"])) if _is_rewritten(validator, sample)
        ]
        return {"anyOf": [result, *shorthands]} if shorthands else result

    def function_after_schema(self, schema: Any) -> Schema:
        if isinstance(registry := getattr(schema["function"]["function"], "__self__", None), PluginRegistry):
            reference_schema = {"type": "string", "pattern": f"^{REFERENCE_PATTERN.pattern}$"}
            return {"anyOf": [{"enum": list(registry.list_references())}, reference_schema]}
        return super().function_after_schema(schema)


def _allow_null(schema: Schema) -> Schema:
    annotations: Schema = {key: schema.pop(key) for key in ("default", "description") if key in schema}
    return {"anyOf": [*(schema["anyOf"] if list(schema) == ["anyOf"] else [schema]), _NULL], **annotations}


def _is_rewritten(validator: Any, sample: Any) -> bool:
    try:
        return bool(validator(sample) != sample)
    except ValueError:
        return False


def _build_schema(model: Any, *other_models: Any) -> tuple[Schema, list[Schema]]:
    """Return the schema of a file's `model`, and a `$ref` into that schema for each of `other_models`."""
    keys: list[Any] = [(item, "validation") for item in (model, *other_models)]
    references, definitions = models_json_schema(keys, schema_generator=_InputGenerator)
    root = definitions["$defs"].pop(model.__name__)
    name = {"anyOf": [{"enum": list(list_bundled_scenarios())}, {"type": "string"}]}
    root["properties"]["include"] = {"anyOf": [name, {"type": "array", "items": name}, _NULL]}
    return {"$schema": _InputGenerator.schema_dialect, **root, **definitions}, [references[key] for key in keys[1:]]


def build_scenario_schema() -> Schema:
    """Return the schema of a scenario. It checks the keys of each installed world, but not of a `module:Class`."""
    models = {kind: WORLDS.load_class(kind, World).Settings for kind in WORLDS.list_references()}
    schema, references = _build_schema(ScenarioFile, *models.values())
    schema["properties"]["types"]["anyOf"].append(_SCALAR_LIST)  # a list becomes a mapping before files are merged

    def match_world(keys: Schema) -> Schema:
        return {"required": ["world"], "properties": {"world": {"type": "object", **keys}}}

    conditions = {kind: match_world({"required": ["kind"], "properties": {"kind": {"const": kind}}}) for kind in models}
    without_kind = {**match_world({"not": {"required": ["kind"]}}), "not": {"required": ["include"]}}
    conditions["symbolic"] = {"anyOf": [conditions["symbolic"], without_kind]}
    schema["allOf"] = [
        {"if": condition, "then": {"properties": {"world": settings}}}
        for condition, settings in zip(conditions.values(), references, strict=True)
    ]
    return schema | {"title": "A habitree scenario"}


def build_experiment_schema() -> Schema:
    """Return the schema of an experiment file."""
    from habitree.experiments.design import ExperimentFile

    return _build_schema(ExperimentFile)[0] | {"title": "A habitree experiment"}


def build_suite_schema() -> Schema:
    """Return the schema of a suite file."""
    from habitree.experiments.suite import SuiteFile

    return _build_schema(SuiteFile)[0] | {"title": "A suite of habitree experiments"}
