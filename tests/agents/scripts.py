"""Scripted LLMs, and an agent lane to run them in."""

import workbench as wb
from workbench import ToolCall

DONE = ToolCall("DONE", {"summary": "done"})


def think(thought="hm"):
    return ToolCall("THINK", {"thought": str(thought)})


def create(place, **data):
    return ToolCall("CREATE_TOKEN", {"placePath": place, "tokenData": data})


def query(place):
    return ToolCall("QUERY_TOKENS", {"placePath": place})


def script(model, *turns, tier=None):
    """Answers each turn in order, and then as in the last. Gives the requests as they come."""
    requests = []

    def scripted(request):
        requests.append(request)
        turn = turns[min(request.turn, len(turns) - 1)]
        return turn(request) if callable(turn) else turn

    model.use_llm(wb.MockLLM(scripted, name=tier or "scripted"), tier)
    return requests


def deploy(model, task="Do ${input.data.job}", **options):
    model.add_place("notes")
    places = {"reads": "in", "writes": "out", "errors": "failed", "role": "rw"}
    lane = model.lane("worker", agent=task, **places | options)
    model["in"].put({"job": "it"})
    return lane


def run(model, *turns, **options):
    requests = script(model, *turns) if turns else None
    deploy(model, **options).start()
    model.settle(30)
    return requests


def data(model, place):
    return [token.data for token in model[place].query()]


def failure(model):
    assert data(model, "out") == []
    [failed] = data(model, "failed")
    return failed
