"""Sending an agent on an errand: a fixed list of tool calls, whose results the test then reads."""

import workbench as wb


class Errands:
    """The LLM of every agent in a model. A lane's prompt is the name of its list of calls."""

    def __init__(self, model):
        self.model, self.calls, self.results, self.offered = model, {}, {}, {}
        model.use_llm(wb.MockLLM(self._reply))

    async def _reply(self, request):
        name = request.prompt.split()[0]
        calls, self.results[name] = self.calls.get(name, []), request.results
        self.offered[name] = request.tools
        if request.turn == len(calls):
            return wb.ToolCall("DONE", {"summary": name})
        call = calls[request.turn]
        return wb.ToolCall(*(call(request.results) if callable(call) else call))

    def hire(self, role, name="bot", **options):
        action = {"nl": name, "role": role, "maxIterations": 500, "maxRepeats": 500}
        action |= {"maxHistoryChars": 10**7} | options.pop("action", {})
        options = {"reads": f"{name}-in", "writes": f"{name}-out"} | options
        return self.model.lane(name, agent=action, **options)

    def send(self, *calls, name="bot"):
        """Fire the agent once. Gives the result of each call."""
        self.calls[name], self.results[name] = calls, []
        self.model[f"{name}-in"].put({})
        self.model[name].fire()
        assert len(self.results[name]) == len(calls), self.model[name].diagnose()
        return self.results[name]

    def does(self, tool, name="bot", **arguments):
        [result] = self.send((tool, arguments), name=name)
        assert not result.failed, result.value
        return result.value

    def is_refused(self, tool, name="bot", **arguments):
        """Gives the reason."""
        [result] = self.send((tool, arguments), name=name)
        assert result.failed, result.value
        return result.value["error"]


def lane(name, kind="pass", reads="a", writes="b", action=None, **fields):
    inscription = {"id": name, "kind": kind, "presets": {"input": {"placeId": reads}}}
    inscription["postsets"] = {"out": {"placeId": writes}}
    return inscription | ({"action": action} if action else {}) | fields


def held(model, place):
    return [token.data for token in model[place].query()]
