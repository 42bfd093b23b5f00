"""Agents that make the MCP calls which their tokens list."""

import json
import sys
from pathlib import Path

import workbench as wb

STANDIN = [sys.executable, "-S", str(Path(__file__).with_name("standin_mcp.py"))]


def call(tool, server="s", **arguments):
    return {"server": server, "tool": tool, "arguments": arguments}


class Caller:
    """A lane whose LLM makes each of a token's calls in turn. It keeps what it was shown."""

    def __init__(self, model, *servers, role="r---------m", name="agent", **options):
        self.model, self.name, self.asked = model, name, []
        model.use_llm(wb.MockLLM(self._answer), group=name)
        action = {"type": "agent", "nl": "${json(input.data.calls)}", "role": role, "group": name}
        self.inscription = {
            "id": name,
            "kind": "agent",
            "presets": {"input": {"placeId": f"{name}-in", "arcql": "FROM $"}},
            "postsets": {"out": {"placeId": f"{name}-out"}},
            "action": action | {"mcp": list(servers), "maxRepeats": 20, "toolRepairs": 5},
            **options,
        }
        self.lane = model.deploy(self.inscription)
        self.lane.start()

    async def _answer(self, request):
        self.asked.append(request)
        calls = json.loads(request.prompt)
        if request.turn < len(calls):
            return wb.ToolCall("MCP_CALL", calls[request.turn])
        return {"failed": [result.failed for result in request.results]}

    def put(self, *calls):
        self.model[f"{self.name}-in"].put({"calls": list(calls)})

    def run(self, *calls):
        """The results of one fire, as the LLM saw them."""
        before = self.model[f"{self.name}-out"].count()
        self.put(*calls)
        self.model.settle(timeout=90)
        assert self.model[f"{self.name}-out"].count() == before + 1
        return self.asked[-1].results

    def content(self, one):
        (result,) = self.run(one)
        assert not result.failed, result.text
        return result.value["content"]

    @property
    def system(self):
        return self.asked[-1].system

    @property
    def recorded(self):
        """The details of each tool call in the trail."""
        events = self.model.events()
        return list(events[events["type"] == "agent.tool"]["detail"])

    def shows(self, secret, *folders):
        """Whether the LLM was sent it, or a file of the model's holds it."""
        files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        assert files
        return secret in repr(self.asked) or any(secret.encode() in f.read_bytes() for f in files)
