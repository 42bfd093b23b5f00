import json
import socket
import subprocess

import pytest

import workbench as wb
from tests.server.conftest import remote, server  # noqa: F401
from workbench.assembly import KINDS
from workbench.cli import main
from workbench.kinds.protocol import Action

TICKETS = [{"id": n, "text": f"ticket {n}"} for n in range(3)]
ROUTES = {'category == "bug"': "bugs", 'category == "idea"': "ideas", "otherwise": "rest"}


def triage(model, **options):
    prompt = "Give JSON for: ${input.data.text}"
    return model.lane("triage", reads="inbox", llm=prompt, routes=ROUTES, **options)


def lane_row(report, lane):
    return next(row for row in report.to_dict()["nets"][0]["lanes"] if row["lane"] == lane)


def test_a_net_that_never_ran_takes_every_route_and_repeats(model):
    triage(model)
    model.lane("hand on", reads="bugs", writes="open")
    cost = {"cost": "${input.data.estimate.hours * 2}", "n": "${sum(input.data.parts, 'n')}"}
    model.lane("price", reads="open", map=cost, writes="done")
    events = len(model.events())

    report = model.mock_run({"inbox": TICKETS}, expect={"done": 1, "ideas": 1, "rest": 1})

    assert report
    assert lane_row(report, "triage")["shaped"] == 3
    assert model.mock_run({"inbox": TICKETS}).to_dict() == report.to_dict()
    assert model.mock_run({"inbox": TICKETS}, seed=1).tokens("done") != report.tokens("done")
    assert model.mock_run(expect={"inbox": 6, "done": 2})
    assert len(model.events()) == events


def test_no_kind_reaches_out_not_even_a_new_one(model, monkeypatch, tmp_path):
    acts = []

    class Fax(Action):
        async def perform(self, fire):
            acts.append("fax")

    monkeypatch.setitem(KINDS, "fax", Fax)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-a-key")
    monkeypatch.setattr(socket.socket, "connect", lambda *a: acts.append(a))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *a, **k: acts.append(a))
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: acts.append(a))
    model.lane("ask", reads="a", llm="Say ${input.data.text}", writes="b")
    model.lane("act", reads="b", agent={"nl": "Go", "role": "rwxh"}, writes="c")
    get = {"url": "http://localhost/${input.data.path}", "headers": {"k": "${credentials.key}"}}
    model.lane("get", reads="c", http=get, writes="d")
    model.lane("call", reads="d", tool="absent", writes="e")
    model.lane("run", reads="start", command=["touch", str(tmp_path / "ran")], writes="ran")
    model.lane("note", reads="e", function=lambda token: acts.append(token), writes="f")
    model.deploy(
        {"id": "send", "kind": "fax", "presets": {"in": {"placeId": "f"}}}
        | {"postsets": {"out": {"placeId": "done"}}}
    )

    report = model.mock_run({"a": TICKETS, "start": {"n": 1}}, expect={"done": 3, "ran": 1})

    assert report
    assert report.tokens("ran")[0]["exitCode"] == 0
    assert acts == []
    assert not (tmp_path / "ran").exists()


def test_answers_are_given_else_recorded_else_borrowed(model):
    model.use_llm(wb.MockLLM(lambda r: {"category": "idea", "id": int(r.prompt[-1])}))
    triage(model).start()
    model["inbox"].put(TICKETS[:2])
    model.settle()

    replayed = model.mock_run({"inbox": TICKETS}, expect={"ideas": [{"id": n} for n in (2, 0, 1)]})
    given = model.mock_run(
        {"inbox": TICKETS},
        answers={"triage": lambda ticket: {"category": "bug" if ticket["id"] else "x"}},
        expect={"bugs": 2, "rest": 1, "ideas": 0},
    )

    assert replayed
    assert [lane_row(replayed, "triage")[n] for n in ("recorded", "borrowed")] == [2, 1]
    assert given
    triage(model, schema={"type": "object", "required": ["urgent"]})
    assert lane_row(model.mock_run({"inbox": TICKETS}), "triage")["shaped"] == 3


def test_shaped_answers_fit_the_schema(model):
    from jsonschema import validate

    part = {"properties": {"n": {"type": "integer", "minimum": 500}}, "required": ["n"]}
    properties = {
        "category": {"enum": ["bug", "idea", "praise"]},
        "score": {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
        "parts": {"type": "array", "minItems": 3, "items": {"$ref": "#/$defs/part"}},
        "code": {"anyOf": [{"type": "string", "maxLength": 2}, {"type": "null"}]},
    }
    schema = {"properties": properties, "required": [*properties], "$defs": {"part": part}}
    triage(model, schema=schema)

    report = model.mock_run(expect={"bugs": 2, "ideas": 2, "rest": 2})

    assert report
    for token in report.tokens("rest") + report.tokens("bugs"):
        validate(token, schema)


def test_failures_are_reported_with_their_causes(model):
    triage(model)

    report = model.mock_run(
        {"inbox": [{"body": "<b>"}, TICKETS[0]]},
        answers={"triage": TimeoutError("<slow>")},
        expect={"bugs": 1},
    )

    assert not report.ok
    assert list(report.parked["cause"]) == ["missing_path", "exception"]
    assert "0 tokens reached 'bugs', not the 1 expected" in repr(report)
    assert "<slow>" not in model.mock_run(answers={"triage": OSError("<slow>")})._repr_html_()
    assert "No lane fired" in model.mock_run({}).problems[0]
    with pytest.raises(wb.NotFound, match="triage"):
        model.mock_run(answers={"triag": {}})
    with pytest.raises(wb.Invalid, match="cannot expect"):
        model.mock_run(expect={"bugs": "3"})


def test_an_error_route_fails_the_run_unless_it_is_expected(model):
    triage(model, errors="failed")
    arguments = {"inputs": {"inbox": TICKETS}, "answers": {"triage": "no JSON here"}}

    assert "failed 3 times" in model.mock_run(**arguments).problems[0]
    assert model.mock_run(**arguments, expect={"failed": 3})


def test_schedules_tick_once_with_feeders_first(model):
    model.lane("digest", reads="news", schedule="0 2 * * *", llm="${input.data.t}", writes="sent")
    model.lane("poll", schedule="1s", http="http://localhost/", writes="news")

    assert model.mock_run(expect={"news": 1, "sent": 1})


@pytest.mark.parametrize("action", [{"map": {"n": 1}}, {"llm": "Again"}])
def test_an_endless_cycle_is_cut_short(model, action):
    model.lane("spin", reads="a", writes="a", **action)

    assert "cut short after 20 fires" in model.mock_run({"a": {}}, max_fires=20).problems[0]


def test_a_review_loop_gets_inputs_and_finds_its_way_out(model):
    model.lane("draft", reads="todo", llm="Write ${input.data.topic}", writes="drafts")
    routes = {"score >= 0.8": "good", "otherwise": "todo"}
    model.lane("review", reads="drafts", llm="Score ${input.data.text}", routes=routes)

    report = model.mock_run(expect={"good": 6})

    assert report
    assert len(report.tokens("drafts")) > 6


def test_an_agent_that_writes_by_itself_feeds_the_lanes_after_it(model):
    places = {"jobs": {"placeId": "jobs"}, "again": {"placeId": "goals"}}
    model.deploy(
        {"id": "plan", "kind": "agent", "presets": {"in": {"placeId": "goals"}}, "postsets": places}
        | {"action": {"nl": "Plan", "role": "rw", "autoEmit": False}}
    )
    model.deploy({"id": "work", "kind": "command", "presets": {"in": {"placeId": "jobs"}}})

    assert lane_row(model.mock_run({"goals": TICKETS}), "work")["done"] == 3


def test_context_comes_along_and_backlog_only_without_inputs(model):
    rate = {"total": "${input.data.n * rate.data.n}"}
    model.lane("bill", reads="orders", watches={"rate": "rates"}, map=rate, writes="bills")
    model.lane("other", reads="bills", writes="elsewhere")
    model["rates"].put({"n": 10})
    model["orders"].put({"n": 1})
    net = model.net("billing", ["bill"])

    assert net.mock_run().tokens("bills") == [{"total": 10}]
    assert net.mock_run({"orders": {"n": 2}}).tokens("bills") == [{"total": 20}]
    assert list(net.mock_run().lanes["lane"]) == ["bill"]


def test_parallel_branches_meet_again_in_a_join(model):
    model.lane("split", reads="in", writes=["l", "r"])
    model.lane("left", reads="l", llm="Left ${input.data.id}", writes="ls")
    model.lane("right", reads="r", http="http://localhost/", writes="rs")
    model.lane("join", reads={"a": "ls", "b": ("rs", "id == ${a.data.id}")}, writes="done")

    assert model.mock_run({"in": TICKETS}, expect={"done": [{"id": n} for n in range(3)]})


def test_a_remote_model_replays_what_it_recorded(remote):  # noqa: F811
    remote.lane("double", reads="in", function=lambda t: {"n": t["n"] * 2}, writes="out")
    remote["in"].put({"n": 4})
    remote.settle()

    assert remote.mock_run({"in": {"n": 4}}, expect={"out": [{"n": 8}]})
    assert remote["out"].count() == 1


def test_several_nets_make_one_report_and_one_exit_code(model, tmp_path, capsys):
    file, cases = tmp_path / "net.json", tmp_path / "cases.json"
    file.write_text(json.dumps([triage(model).inscription]))
    case = {"inputs": {"inbox": TICKETS}, "answers": {"triage": {"category": "bug"}}}
    cases.write_text(json.dumps([{"net": "net.json", "expect": {"bugs": 3}} | case]))

    report = wb.mock_run(tmp_path / "absent.json", file, wb.MockCase(file, **case), model)

    assert list(report.nets["ok"]) == [False, True, True, True]
    assert [len(report[net].tokens("bugs")) for net in ("net", "net (2)")] == [2, 3]
    assert main(["mock-run", "--cases", str(cases), "--model", str(tmp_path / "model.db")]) == 0
    assert main(["mock-run", str(file), "--expect", "bugs=9"]) == 1
    assert "not the 9 expected" in capsys.readouterr().out
