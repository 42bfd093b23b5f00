"""What the lanes of a net need of the tokens in each place, and of each action's result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from workbench.analysis.conditions import tree_of
from workbench.core.plan import Plan
from workbench.core.routing import CONDITION, ERROR, OTHERWISE
from workbench.language.resolve import resolve_placeholder
from workbench.language.tree import Reference
from workbench.mocking.needs import Need, Read, reads_of, template_reads, under, within

RESULT, META = "response", "response meta"
# A loop that wraps its token on each round would need ever deeper paths.
MAX_DEPTH = 8
_HOLDS = (Need((), "boolean"),)
_COMMAND_TOKEN = (
    Need(("executor",), value='"bash"'),
    Need(("command",), value='"exec"'),
    Need(("args", "command")),
)


class Demand:
    """Needs travel upstream, through every lane that hands fields on, until none is new."""

    def __init__(self, plans: Iterable[Plan]) -> None:
        self.of_place: dict[str, set[Need]] = defaultdict(set)
        self.of_result: dict[str, set[Need]] = defaultdict(set)
        self.of_meta: dict[str, set[Need]] = defaultdict(set)
        writers: dict[str, dict[str, Plan]] = defaultdict(dict)
        pending = {plan.id: plan for plan in plans}
        for plan in pending.values():
            for postset in plan.inscription.postsets.values():
                writers[postset.place_id][plan.id] = plan
        while pending:
            for place, need in list(self._needs_of(pending.popitem()[1])):
                if len(need.path) <= MAX_DEPTH and need not in self.of_place[place]:
                    self.of_place[place].add(need)
                    pending |= writers[place]

    def _needs_of(self, plan: Plan) -> Iterator[tuple[str, Need]]:
        presets, result = plan.inscription.presets, self.of_result[plan.id]
        reads = []
        for root, need in self._emit_reads(plan):
            if root in presets:
                reads.append((root, need))
            else:
                (self.of_meta[plan.id] if root == META else result).add(need)
        for alias, need in (*reads, *_action_reads(plan, result), *_query_reads(plan)):
            path = need.path[1:] if need.path and isinstance(need.path[0], int) else need.path
            if alias in presets and path and path[0] != "_meta":
                path = path[1:] if path[0] == "data" else path
                if path and isinstance(path[0], str):
                    yield presets[alias].place_id, need._replace(path=path)

    def _emit_reads(self, plan: Plan) -> Iterator[Read]:
        aliases, rules = plan.inscription.presets, plan.router.rules
        open_ended = any(rule.when == OTHERWISE for rule in rules)
        for rule, written in zip(rules, plan.router.written, strict=True):
            if rule.when == ERROR:
                continue
            token = set(self.of_place[rule.postset.place_id]) if rule.postset else set()
            if rule.merge:
                yield from ((rule.merge, need) for need in under(("data",), token))
            if rule.when == CONDITION and (test := tree_of(written.when or "", aliases)):
                for root, need in reads_of(test, _HOLDS, open_ended=open_ended):
                    if root is not None:
                        yield root, need
                        continue
                    token.add(need)
                    if rule.merge and plan.effect is None:
                        yield rule.merge, need._replace(path=("data", *need.path))
            chosen = under((0,), token or [Need((), "object")]) if rule.fan_out else token
            yield from _source_reads(plan, rule.source or "@response", chosen)
            if rule.postset and rule.postset.unique and not rule.fan_out:
                key = {Need((rule.postset.unique,), "key")}
                yield from _source_reads(plan, rule.source or "@response", key)


def _source_reads(plan: Plan, source: object, wanted: set[Need]) -> Iterator[Read]:
    aliases = plan.inscription.presets
    if not (isinstance(source, str) and source.startswith("@")):
        yield from template_reads(source, [*aliases, RESULT], wanted)
        return
    root, _, path = source[1:].partition(".")
    view, _, rest = path.partition(".")
    if root in (RESULT, "result") and not (root in aliases and view == "data"):
        if view in ("text", "raw"):
            return
        root, path = META if view == "meta" else RESULT, rest if view in ("json", "meta") else path
    else:
        root, path = root if root in aliases else next(iter(aliases)), path or "data"
    tree = resolve_placeholder(f"${{it.{path}}}" if path else "${it}", frozenset({"it"}))
    if isinstance(tree, Reference):
        # A plain value that is picked out of a result becomes the token {"value": ...}.
        if tree.steps and all(need.path[:1] == ("value",) for need in wanted):
            wanted = within(("value",), wanted)
        yield from ((root, need) for _, need in reads_of(tree, wanted))


def _action_reads(plan: Plan, result: set[Need]) -> Iterator[Read]:
    action, first = plan.inscription.action, plan.presets.first
    roots = [*plan.inscription.presets, "credentials"]
    if plan.kind == "map":
        yield from template_reads(action["template"], roots, result)
    elif plan.kind == "pass" and first:
        yield from ((first.alias, need) for need in under(("data",), result))
    elif plan.kind != "python":
        yield from template_reads(action, roots, set())
        if str(action.get("nl")).startswith("@"):
            yield from template_reads(f"${{{action['nl'][1:]}}}", roots, set())
        if plan.kind == "command" and first and takes_command_tokens(plan):
            alias = action.get("inputPlace") or first.alias
            yield from ((alias, need) for need in under(("data",), _COMMAND_TOKEN))


def takes_command_tokens(plan: Plan) -> bool:
    return plan.inscription.action.keys().isdisjoint(("argv", "shell", "toolId", "coder"))


def _query_reads(plan: Plan) -> Iterator[Read]:
    presets = plan.inscription.presets
    for alias, preset in presets.items():
        if not preset.absent and (test := tree_of(preset.arcql, presets)):
            for root, need in reads_of(test, _HOLDS):
                yield (root, need) if root else (alias, need._replace(path=("data", *need.path)))
