"""Builds an ordinary inscription from the keywords of `Model.lane`."""

import inspect
import re
from collections.abc import Mapping
from datetime import timedelta
from numbers import Integral
from pathlib import Path, PurePath
from typing import Any

from pydantic.alias_generators import to_camel, to_snake

from workbench.core.inscription import Inscription
from workbench.errors import Invalid, suggest
from workbench.kinds.python import NotebookFunction

DEFAULT_BATCH = 1000

_SPAN = re.compile(r"(?:every\s+)?(\d+(?:\.\d+)?)\s*(ms|s|m|min|h|d|w)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_MAIN_FIELD = {"llm": "prompt", "agent": "nl", "http": "url", "command": "argv", "tool": "tool"}
_ASKING = ("system", "model", "tier", "group", "schema", "max_tokens", "temperature", "repairs")
_ACTION_KEYWORDS = {
    "llm": _ASKING,
    "agent": (
        *_ASKING,
        *("role", "allowed_tools", "capability_profile", "may_write", "mcp", "require_writes_to"),
        *("memory", "may_read"),
        *("one_shot", "answer_schema", "max_iterations", "max_repeats", "tool_repairs"),
        *("max_result_chars", "max_history_chars", "tools_model", "thinking_model", "active_tier"),
    ),
    "http": ("method", "headers", "query", "body", "auth"),
    "command": ("env", "stdin", "working_dir", "executor_id", "output", "prompt", "allowed_tools"),
    "tool": ("input", "args", "env", "executor_id"),
}
_ACTIONS = ("map", "llm", "agent", "http", "command", "tool", "link")
_ALSO_SPELT = {"executor": "executor_id", "cwd": "working_dir"}
_PLACE_LISTS = {"mayRead": "reads", "mayWrite": "writes", "requireWritesTo": "requireWritesTo"}
_PRESET_KEYWORDS = ("where", "batch")
_POSTSET_KEYWORDS = ("capacity", "retain", "unique")
_OWN_KEYWORDS = (
    *("reads", "watches", "writes", "routes", "errors", "emits", *_ACTIONS, "schedule"),
    *("coder", "timezone", "fan_out", "meter", *_PRESET_KEYWORDS, *_POSTSET_KEYWORDS),
)


def duration_of(span: object) -> float | None:
    """The seconds in a timedelta, or in a text such as "90s" or "2d"; None for anything else."""
    if isinstance(span, timedelta):
        return span.total_seconds()
    match = _SPAN.fullmatch(span.strip()) if isinstance(span, str) else None
    return float(match[1]) * _SECONDS[match[2]] if match else None


def inscription_of(
    name: str, keywords: Mapping[str, Any], function: NotebookFunction | None = None
) -> dict[str, Any]:
    options = {keyword: value for keyword, value in keywords.items() if value is not None}
    if options.get("batch") is False:
        del options["batch"]
    if "coder" in options:
        if "command" in options:
            raise Invalid(f"Lane {name!r} has command and coder, but takes one. Use two lanes.")
        options["command"] = {"coder": options.pop("coder")}
    kinds: list[str] = [kind for kind in _ACTIONS if kind in options]
    kinds += ["python"] if function else []
    if len(kinds) > 1:
        raise Invalid(
            f"Lane {name!r} has {' and '.join(kinds)}, but takes one action. Use two lanes."
        )
    kind = kinds[0] if kinds else "pass"
    lane: dict[str, Any] = {"id": name, "kind": kind, "presets": _presets(name, options)}
    if function:
        _match_parameters(name, lane["presets"], function)
        lane["action"] = {"function": function.name, "source": function.source}
        lane["action"] |= {"frame": True} if "batch" in options else {}
    elif kind == "map":
        lane["action"] = {"template": options["map"]}
    elif kind == "link":
        lane["relation"] = options["link"]
    elif kind != "pass":
        lane["action"] = _action(kind, options)
    # Commands often share a folder, and agents places, so they run one at a time unless asked.
    parallel = kind in _MAIN_FIELD and kind not in ("command", "agent")
    if (parallel or "concurrency" in options or (function and function.executor)) and (
        lane["presets"]
    ):
        lane["mode"] = "SINGLE" if "batch" in options else "FOREACH"
    lane |= _outputs(lane, options)
    if "schedule" in options:
        lane["schedule"] = _schedule(options["schedule"])
    if "timezone" in options:
        schedule = lane.get("schedule")
        if not (isinstance(schedule, Mapping) and "cron" in schedule):
            raise Invalid(f'Lane {name!r}: a timezone needs a cron, such as schedule="0 2 * * *".')
        lane["schedule"] = {**schedule, "timezone": options["timezone"]}
    return lane | _lane_fields(name, kind, options)


def _action(kind: str, options: dict[str, Any]) -> dict[str, Any]:
    """Takes the action's keywords out of `options`."""
    given = options[kind]
    if isinstance(given, Mapping):
        action = dict(given)
    elif kind == "command":
        action = {} if given is True else {"shell" if isinstance(given, str) else "argv": given}
    else:
        action = {_MAIN_FIELD[kind]: getattr(given, "id", given)}
    for keyword in list(options):
        if (field := _ALSO_SPELT.get(keyword, to_snake(keyword))) in _ACTION_KEYWORDS[kind]:
            action[to_camel(field)] = options.pop(keyword)
    for named, field in _PLACE_LISTS.items():
        if named in action:
            places = action.pop(named)
            each = places if isinstance(places, list | tuple) else [places]
            action[field] = [getattr(place, "id", place) for place in each]
    if kind in ("command", "tool"):
        action = {"localDir": Path.cwd()} | action
        action = {field: _without_paths(value) for field, value in action.items()}
    return action


def _without_paths(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_without_paths(item) for item in value]
    return str(value) if isinstance(value, PurePath) else value


def _lane_fields(name: str, kind: str, options: dict[str, Any]) -> dict[str, Any]:
    known = [*_OWN_KEYWORDS, *_ACTION_KEYWORDS.get(kind, ()), *Inscription.model_fields, "grace_ms"]
    spellings = {*known, *map(to_camel, known)}
    for keyword in options:
        if keyword not in spellings:
            raise Invalid(f"Lane {name!r}: lane() takes no {keyword!r}. {suggest(keyword, known)}")
    return {
        to_camel(keyword) if "_" in keyword else keyword: value
        for keyword, value in options.items()
        if keyword not in _OWN_KEYWORDS
    }


def _place_spec(given: Any) -> dict[str, Any]:
    """A place's id or handle, (place, query), or a dict of an inscription's own fields."""
    if isinstance(given, Mapping):
        renamed = {"place": "placeId", "query": "arcql", "where": "arcql"}
        spec = {renamed.get(field, str(field)): value for field, value in given.items()}
        return spec | {"placeId": getattr(spec.get("placeId"), "id", spec.get("placeId"))}
    if isinstance(given, tuple | list) and len(given) == 2:
        return _place_spec(given[0]) | {"arcql": given[1]}
    return {"placeId": getattr(given, "id", given)}


def _is_one_spec(given: Any) -> bool:
    if isinstance(given, Mapping):
        place = given.get("place")
        return "placeId" in given or isinstance(getattr(place, "id", place), str)
    return not isinstance(given, list)


def _presets(name: str, options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    presets: dict[str, dict[str, Any]] = {}
    for keyword, fixed in (("reads", {}), ("watches", {"consume": False})):
        given = options.get(keyword)
        if given is None:
            continue
        if _is_one_spec(given):
            spec = _place_spec(given)
            specs = [(str(spec["placeId"]) if presets else "input", spec)]
        elif isinstance(given, Mapping):
            specs = [(alias, _place_spec(spec)) for alias, spec in given.items()]
        else:
            specs = [(str(spec["placeId"]), spec) for spec in map(_place_spec, given)]
        for alias, spec in specs:
            if alias in presets:
                raise Invalid(
                    f"Lane {name!r} has the alias {alias!r} twice. Give a dict of aliases."
                )
            presets[alias] = fixed | spec
    if any(keyword in options for keyword in _PRESET_KEYWORDS):
        if not presets:
            raise Invalid(f"Lane {name!r} has 'where' or 'batch', but no place. Add reads=.")
        first = next(iter(presets.values()))
        if "where" in options:
            if "arcql" in first:
                raise Invalid(f"Lane {name!r} has a query in both 'where' and its place. Keep one.")
            first["arcql"] = options["where"]
        if "batch" in options:
            query = re.sub(r"(?i)(^|\s+)LIMIT\s+\d+\s*$", "", str(first.get("arcql", "FROM $")))
            first |= {"take": "ALL", "arcql": f"{query} LIMIT {_batch_size(name, options)}"}
    return presets


def _batch_size(name: str, options: dict[str, Any]) -> int:
    size = DEFAULT_BATCH if options["batch"] is True else options["batch"]
    if not isinstance(size, Integral) or int(size) < 1:
        raise Invalid(f"Lane {name!r}: batch is {size!r}. Give the most tokens for one fire.")
    if options.get("concurrency", 1) != 1 or options.get("mode") == "FOREACH":
        raise Invalid(f"Lane {name!r} runs one batch at a time. Leave out concurrency and mode.")
    return int(size)


def _match_parameters(
    name: str, presets: dict[str, dict[str, Any]], held: NotebookFunction
) -> None:
    """Check that the function can take the presets: by their aliases, or else in their order."""
    aliases = [alias for alias, preset in presets.items() if not preset.get("absent")]
    signature = inspect.signature(held.function)
    held.by_name = len(aliases) > 1 and set(aliases) <= signature.parameters.keys()
    try:
        signature.bind(**dict.fromkeys(aliases)) if held.by_name else signature.bind(*aliases)
    except TypeError:
        raise Invalid(
            f"Lane {name!r} binds {len(aliases)} ({', '.join(aliases)}), but the function takes "
            f"{signature}. Give it one parameter for each."
        ) from None


def _outputs(lane: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    postsets: dict[str, Any] = {}
    rules: list[dict[str, Any]] = []
    first = next(iter(lane["presets"]), None)
    merge = {"merge": first} if first and "batch" not in options else {}
    limits = {keyword: options[keyword] for keyword in _POSTSET_KEYWORDS if keyword in options}
    if limits and not ("writes" in options or "routes" in options):
        raise Invalid(f"Lane {lane['id']!r} has {' and '.join(limits)} for no place. Add writes=.")
    on_success = dict(merge) if lane["kind"] in _MAIN_FIELD else {}
    if fan_out := options.get("fan_out"):
        on_success |= {"fanOut": True} | (
            {} if fan_out is True else {"from": f"@response.{fan_out}"}
        )

    def route(when: str, targets: Any, rule: dict[str, Any]) -> None:
        for target in targets if isinstance(targets, list | tuple) else [targets]:
            alias = None
            if target is not None:
                spec = (limits if when != "error" else {}) | _place_spec(target)
                alias = str(spec["placeId"])
                postsets[alias] = postsets.get(alias, {}) | spec
            rules.append({"to": alias, "when": when, **rule})

    if "writes" in options:
        route("success", options["writes"], on_success)
    routes = options.get("routes", {})
    if not isinstance(routes, Mapping):
        raise Invalid('routes maps conditions to places: {"n > 1": "big", "otherwise": "small"}.')
    for when, targets in routes.items():
        route(when, targets, merge if when == "error" else on_success)
    if "errors" in options:
        route("error", options["errors"], merge)
    if "meter" in options:
        route("success", options["meter"], {"from": "@response.meta"})
    emits = options.get("emits", [])
    for spec in map(_place_spec, emits if isinstance(emits, list) else [emits]):
        postsets.setdefault(str(spec["placeId"]), spec)
    if rules and all(rule["when"] == "error" for rule in rules):
        route("success", None, {})
    return {"postsets": postsets} | ({} if lane["kind"] == "link" else {"emit": rules})


def _schedule(given: Any) -> Any:
    seconds = given if isinstance(given, int | float) else duration_of(given)
    if seconds is not None:
        return {"type": "interval", "intervalMs": round(seconds * 1000)}
    return {"type": "cron", "cron": given} if isinstance(given, str) else given
