"""The form that each kind of lane gives its results. A kind that is not named here is plain."""

from typing import Any

from workbench.agents.persona_prompt import PersonaAnswer
from workbench.agents.spec import AgentSpec
from workbench.core.command import Ending
from workbench.core.outcome import Fault, Result
from workbench.core.plan import Plan
from workbench.core.spec import parse_spec
from workbench.core.values import decode, encode, encode_given
from workbench.kinds.command.results import batch_result, fields_of
from workbench.kinds.llm import PromptSpec, expectation_of
from workbench.llm.answer import BadAnswer
from workbench.mocking.demand import takes_command_tokens
from workbench.mocking.needs import Need, within
from workbench.mocking.shapes import Schema, Shaper
from workbench.tools.calling import result_of


class Form:
    """An answer is what a function would return."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.schema: Schema = {}
        self.must_write: list[str] = []
        """Places that the action itself writes to, beside its postsets."""

    def shape(self, shaper: Shaper, needs: set[Need]) -> Any:
        answer = shaper.make(needs, self.schema)
        return answer if self.schema or isinstance(answer, dict | list) else {"value": answer}

    def result(self, answer: Any) -> Result:
        """Raises Fault where the real action would not accept this answer."""
        return result_of({"value": answer} if isinstance(answer, str) else answer)

    def check(self, recorded: Result) -> None:
        """Raises Fault for a result that this version of the action could not give."""


class Reply(Form):
    """An answer is an LLM's reply, as text or JSON."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        spec = parse_spec(
            AgentSpec if plan.kind == "agent" else PromptSpec, plan.inscription.action, "action"
        )
        self._expectation, self._persona = expectation_of(spec, plan.inscription), False
        if short := spec.answer_schema:
            types = {name: {"type": kind} for name, kind in short.types.items()}
            self.schema = {"type": "object", "properties": types, "required": short.required}
        if spec.json_schema:
            self.schema = spec.json_schema | (
                {"allOf": [*spec.json_schema.get("allOf", ()), self.schema]} if short else {}
            )
        if isinstance(spec, AgentSpec):
            self.must_write, self._persona = spec.require_writes_to, spec.persona
        if self._persona:
            self._expectation = PersonaAnswer(self._expectation if self.schema else None)

    def shape(self, shaper: Shaper, needs: set[Need]) -> Any:
        if self._persona:
            return shaper.make(within(("answer",), needs), self.schema)
        return super().shape(shaper, needs)

    def result(self, answer: Any) -> Result:
        text = answer if isinstance(answer, str) else encode_given(answer)
        if isinstance(answer, str) and self.schema.get("type") == "string" and answer[:1] != '"':
            text = encode(answer)
        try:
            return Result(self._expectation.read(text), text, {"llm": "mock", "repairs": 0})
        except BadAnswer as bad:
            raise Fault(bad.code, f"The answer cannot be used: {bad.problem}.") from None

    def check(self, recorded: Result) -> None:
        self.result(recorded.value if recorded.text is None else recorded.text)


class Body(Form):
    """An answer is the body of a successful HTTP reply."""

    def result(self, answer: Any) -> Result:
        text = answer if isinstance(answer, str) else encode_given(answer)
        value = answer if isinstance(answer, str) else decode(text)
        if not isinstance(value, dict | list):
            value = {"status": 200, "value": value}
        return Result(value, text, {"status": 200})


class Output(Form):
    """An answer is what a command prints, or some fields of its result."""

    def shape(self, shaper: Shaper, needs: set[Need]) -> Any:
        usual = self.result("").value
        open_to_choice = {"stdout", "stderr", "summary"}
        fields = shaper.make(needs, {"type": "object"})
        fields = {k: v for k, v in fields.items() if k not in usual or k in open_to_choice}
        if "parsedStdout" in fields:
            return fields | {"stdout": encode(fields["parsedStdout"])}
        return self.result(shaper.make(set(), {})).value | fields

    def result(self, answer: Any) -> Result:
        fields = decode(encode_given(answer)) if isinstance(answer, dict) else {}
        text = "" if fields else answer if isinstance(answer, str) else encode_given(answer)
        ending = Ending.model_validate({"exitCode": 0, "stdout": text})
        if "coder" in self.plan.inscription.action:
            return Result({"success": True, "summary": text} | fields, text)
        if takes_command_tokens(self.plan):
            return Result(batch_result(self.plan.inscription, [{}], [ending]).value | fields)
        return Result(fields_of(ending) | fields)


_FORMS: dict[str, type[Form]] = {"llm": Reply, "agent": Reply, "http": Body, "command": Output}


def form_of(plan: Plan) -> Form:
    prints_json = plan.kind == "command" and plan.inscription.action.get("output") == "json"
    return Form(plan) if prints_json else _FORMS.get(plan.kind, Form)(plan)
