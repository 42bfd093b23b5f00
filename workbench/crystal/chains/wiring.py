"""A chain as inscriptions. One token travels down it, gathering the results of its steps."""

import re

from workbench.core.inscription import EmitRule
from workbench.core.plan import Plan
from workbench.core.values import Data
from workbench.crystal.chains.explaining import JOB
from workbench.crystal.chains.mining import Chain, Link
from workbench.crystal.chains.runs import CREATE, HTTP, step_name
from workbench.errors import Refused
from workbench.kinds.http.spec import IDEMPOTENT_METHODS
from workbench.nets.chains import CHAIN

INPUT = f"{JOB}.data.input"
_HAD_NO_EFFECT = (
    "outcome == null AND "
    '(cause IN ("connection_failed", "host_not_allowed", "bad_url", "bad_header") '
    "OR (status >= 400 AND status < 500 AND status != 408))"
)


def is_meter(rule: EmitRule) -> bool:
    """It reports on the LLM, of which a chain has none."""
    return str(rule.source).startswith(("@response.meta", "@result.meta"))


def _is_error(rule: EmitRule) -> bool:
    return (rule.when or "").strip().lower() == "error"


class Wirer:
    def __init__(self, agent: Plan) -> None:
        self._agent, self._lane = agent, agent.inscription
        [(self._alias, self._preset)] = self._lane.presets.items()
        self._stem = f"{agent.id}-v{agent.version}"
        self._postsets = {
            alias: postset.model_dump(by_alias=True, exclude_none=True)
            for alias, postset in self._lane.postsets.items()
        }

    def wire(self, chain: Chain) -> tuple[Data, list[Data]]:
        """The agent's next version, and the lanes beside it, of which the first is the gate."""
        stops = [*map(step_name, range(len(chain.links))), "answer"]
        lanes, touched = [self._gate(chain.guard, stops[0])], False
        for index, link in enumerate(chain.links):
            lanes.append(self._step(link, stops[index], stops[index + 1], touched))
            touched |= link.has_effect
        lanes.append(self._answer(chain, touched))
        used = {postset["placeId"] for lane in lanes for postset in lane["postsets"].values()}
        if self._place("failed") in used:
            lanes.append(self._triage())
        if used & {self._place("failed"), self._place("back")}:
            back = {"kind": "map", "action": {"template": f"${{{INPUT}}}"}}
            about = "Gives the agent an input on which the chain has had no effect."
            lanes.append(self._inscription("back", about, back, [{"to": "rest"}]))
        preset: Data = {"placeId": self._place("rest")}
        if self._agent.presets.steps[self._alias].query.rank:
            preset["arcql"] = self._preset.arcql
        metadata = self._lane.metadata | {CHAIN: [lane["id"] for lane in lanes]}
        kept = self._agent.document | {"presets": {self._alias: preset}, "metadata": metadata}
        return kept, lanes

    def _place(self, name: str) -> str:
        # Such a name is closed to agents, so none can slip a token past the guards.
        return f"workbench-{self._stem}-{name}"

    def _inscription(self, name: str, about: str, fields: Data, emit: list[Data]) -> Data:
        """A rule goes to a postset of the agent's as "to:ALIAS", else to a place of the chain."""
        postsets = fields.get("postsets", {})
        for to in filter(None, (rule["to"] for rule in emit)):
            if to.startswith("to:"):
                postsets[to] = self._postsets[to.removeprefix("to:")]
            postsets.setdefault(to, {"placeId": self._place(to)})
        head = {"id": f"{self._stem}-{name}", "description": about}
        presets = {"presets": {JOB: {"placeId": self._place(name)}}}
        limit = {"maxVisits": self._lane.max_visits} if self._lane.max_visits > 1000 else {}
        return head | presets | limit | fields | {"postsets": postsets, "emit": emit}

    def _gate(self, guard: str, first: str) -> Data:
        preset = {"placeId": self._preset.place_id, "arcql": self._preset.arcql}
        fields = {"kind": "map", "presets": {JOB: preset}, "priority": self._lane.priority}
        fields["action"] = {"template": {"input": f"${{{JOB}.data}}"}}
        emit = [
            {"to": first, "when": guard},
            {"to": "rest", "when": "otherwise", "from": f"@{JOB}.data"},
        ]
        about = "Sends familiar inputs down the chain, and all others to the agent."
        return self._inscription("gate", about, fields, emit)

    def _error_places(self) -> list[str | None]:
        return [
            rule.to and f"to:{rule.to}" for rule in self._agent.router.written if _is_error(rule)
        ]

    def _on_error(self, touched: bool) -> list[Data]:
        if not touched:
            return [{"to": "back", "when": "error", "merge": JOB}]
        return [{"to": to, "when": "error", "from": f"${{{INPUT}}}"} for to in self._error_places()]

    def _step(self, link: Link, name: str, following: str, touched: bool) -> Data:
        about, given = f"{link.tool} {link.target}", link.arguments
        if link.tool == CREATE:
            fields: Data = {"kind": "map", "action": {"template": given["tokenData"]}}
            fields["postsets"] = {"created": {"placeId": link.target}}
            emit: list[Data] = [{"to": "created"}, {"to": following, "from": f"@{JOB}.data"}]
            return self._inscription(name, about, fields, emit + self._on_error(touched))
        if link.tool == HTTP:
            action = {"method": link.target, **given, "publicOnly": True}
            fields = {"kind": "http", "action": action, "allowHosts": self._lane.allow_hosts}
        else:
            fields = {"kind": "tool", "action": {"tool": link.target, **given, "wrap": True}}
        fields |= {"mode": self._lane.mode, "concurrency": self._lane.concurrency}
        result = {"from": {name: "${response}"}, "merge": JOB}
        emit = [{"to": following, "when": link.guard, **result}]
        if not (touched or link.has_effect):
            fields["retry"] = 1
            emit += [{"to": "back", "when": "otherwise", **result}, *self._on_error(False)]
        elif not touched and link.tool == HTTP and link.target not in IDEMPOTENT_METHODS:
            # Only a request that is sent once can be known to have done nothing.
            emit.append({"to": "failed", "when": "error", "merge": JOB})
        else:
            emit += self._on_error(True)
        return self._inscription(name, about, fields, emit)

    def _triage(self) -> Data:
        emit: list[Data] = [{"to": "back", "when": _HAD_NO_EFFECT}]
        source = f"${{merge({INPUT}, {JOB}.data)}}"
        emit += [{"to": to, "when": "otherwise", "from": source} for to in self._error_places()]
        about = "Hands a failed request back only if it was not sent, or was turned down."
        return self._inscription("failed", about, {"kind": "pass"}, emit)

    def _answer(self, chain: Chain, touched: bool) -> Data:
        written = self._agent.router.written
        emit = [self._rule(rule) for rule in written if not (_is_error(rule) or is_meter(rule))]
        fields = {"kind": "map", "action": {"template": chain.answer}}
        about = "Gives the agent's answer, along the agent's routes."
        emit = (emit or [{"to": None}]) + self._on_error(touched)
        return self._inscription("answer", about, fields, emit)

    def _rule(self, rule: EmitRule) -> Data:
        """One of the agent's rules, for a lane that finds the input inside its token."""

        def moved(text: str) -> str:
            return re.sub(rf"(?<![\w.]){re.escape(self._alias)}\.data\b", INPUT, text)

        source = rule.source
        if rule.merge and source is None and not rule.fan_out:
            source = f"${{merge({INPUT}, response)}}"
        elif rule.merge or not isinstance(source, str | None):
            raise Refused(f"Its emit rule to {rule.to!r} reshapes the answer, as no chain can.")
        parts = {"when": rule.when and moved(rule.when), "from": source and moved(source)}
        given = {name: part for name, part in (parts | {"fanOut": rule.fan_out}).items() if part}
        return {"to": rule.to and f"to:{rule.to}", **given}
