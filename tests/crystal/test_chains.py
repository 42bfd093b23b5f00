import json
import random
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import pytest

import workbench as wb

LOOSE = 0.7


class Shop(BaseHTTPRequestHandler):
    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        order = unquote(self.path.rpartition("/")[2])
        state = self.server.states.get(order, "paid")
        self.reply(404 if state is None else 200, {"state": state, "email": f"{order}@shop.test"})

    def do_POST(self):
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["order"]
        status = self.server.refusals.pop(order, 200)
        self.server.refunds[order] += status != 409
        self.reply(status, {"receipt": f"R{order[::-1]}"})

    def log_message(self, *_):
        pass


@pytest.fixture
def shop():
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        server.states, server.refusals, server.refunds = {}, {}, Counter()
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def asks(numbers, **more):
    return [{"order": f"A {n}", "amount": 10 + n % 2} | more for n in numbers]


def hire(model, turns, history, **options):
    """`turns` gives the agent's call from its input and the results so far."""
    asked = []

    def llm(request):
        given = json.loads(request.prompt.partition(": ")[2])
        asked.extend([given] * (request.turn == 0))
        return wb.ToolCall(*turns(given, [result.value for result in request.results]))

    model.use_llm(wb.MockLLM(llm))
    options = {"reads": "inbox", "writes": "done", "agent": "Do: ${input.data}"} | options
    lane = model.lane("clerk", **options).start()
    model["inbox"].put(history)
    model.settle()
    asked.clear()
    return lane, asked, options


def refunder(model, shop, **options):
    def turns(given, results):
        order = given["order"]
        if not results:
            return "HTTP_CALL", {"url": f"http://{shop.host}/orders/{quote(order)}"}
        if "error" in results[-1] or results[0]["body"]["state"] != "paid" or given["amount"] > 99:
            return "DONE", {"note": "refused"}
        if len(results) == 1:
            return "THINK", {"thought": "It was paid."}
        if len(results) == 2:
            body = {"order": order, "cents": given["amount"], "why": "${asked}"}
            return "HTTP_CALL", {"url": f"http://{shop.host}/refunds", "body": body}
        receipt = results[2]["body"]["receipt"]
        if len(results) == 3:
            mail = {"to": results[0]["body"]["email"], "text": f"Receipt {receipt} for {order}."}
            return "CREATE_TOKEN", {"placePath": "mail", "tokenData": mail}
        return "DONE", {"note": "refunded", "receipt": receipt}

    model.add_place("mail")
    history = asks(range(100, 118)) + asks([118], amount=500)
    return hire(model, turns, history, role="rwh", allow_hosts=[shop.host], **options)


def held(model, place):
    return {token.data["order"]: token.data for token in model[place].query()}


def test_a_chain_does_the_usual_and_leaves_the_rest_to_the_agent(model, shop):
    clerk, asked, options = refunder(model, shop, errors="stuck")
    with pytest.raises(wb.Refused, match=r"about \d+ more"):
        clerk.crystallize()
    proposal = clerk.crystallize(LOOSE)
    assert set(shop.refunds.values()) == {1}
    assert proposal.coverage == 12 / 13
    assert proposal.agreement == pytest.approx(0.05 ** (1 / 12))
    assert "/orders/${job.data.input.order}" in repr(proposal)
    assert all(one["action"]["publicOnly"] for one in proposal.lanes if one["kind"] == "http")
    model["inbox"].put(asks([119]))
    model.settle()
    assert (proposal.shadow().fires, proposal.shadow().agreement) == (1, 1)

    proposal.approve()
    asked.clear()
    shop.states |= {"A 201": "disputed", "A 202": None}
    shop.refusals |= {"A 203": 409, "A 204": 500}
    odd = asks([205], amount=500) + asks([206], urgent=True) + asks([207], amount=10.5)
    model["inbox"].put(asks(range(200, 205)) + odd)
    model.settle()

    assert sorted(asked, key=lambda one: one["order"]) == asks([201, 202, 203]) + odd
    assert held(model, "done")["A 200"] == asks([200], note="refunded", receipt="R002 A")[0]
    assert model["mail"].count('text == "Receipt R002 A for A 200."') == 1
    assert list(held(model, "stuck")) == ["A 204"]
    assert model["done"].count() == 20 + 7
    assert set(shop.refunds.values()) == {1}

    with pytest.warns(UserWarning):
        again = model.lane("clerk", **options)
    assert again.crystallize(LOOSE).approve() == proposal
    assert (clerk.version, len(model.proposals())) == (2, 1)

    assert proposal.rollback().status == "rolled back"
    assert len(model.lanes()) == 1
    with pytest.raises(wb.Refused, match="chain that has ended"):
        clerk.rollback(2)


def test_nothing_is_repeated_after_an_effect(model, shop, monkeypatch):
    clerk, asked, _ = refunder(model, shop)
    proposal = clerk.crystallize(LOOSE)
    model["inbox"].put({"order": "A 1"})
    with pytest.warns(UserWarning):
        model.settle()
    with pytest.raises(wb.Refused, match="parked"):
        proposal.approve()
    model["inbox"].delete("FROM $")
    proposal.approve()
    asked.clear()
    reply = Shop.reply
    monkeypatch.setattr(
        Shop,
        "reply",
        lambda self, code, body: reply(
            self, code, body | {"receipt": None} if "receipt" in body else body
        ),
    )
    model["inbox"].put(asks([200]))
    with pytest.warns(UserWarning):
        model.settle()
    assert (asked, shop.refunds["A 200"]) == ([], 1)
    assert len(model["clerk-v1-step2"].parked()) == 1


def echo(given, results):
    return "DONE", {"note": f"Seen {given['order']}"}


@pytest.mark.parametrize("ending", ["rollback", "edit"])
def test_no_token_is_stranded_when_a_chain_ends(model, ending):
    clerk, asked, options = hire(model, echo, asks(range(15)))
    proposal = clerk.crystallize(LOOSE).approve()
    clerk.stop()
    model["inbox"].put(asks([20]) + asks([21], amount=500))
    assert not model["clerk-v1-gate"].running
    model["clerk-v1-answer"].stop()
    model["clerk-v1-gate"].start()
    model.settle()
    if ending == "rollback":
        proposal.rollback()
    else:
        with pytest.warns(UserWarning, match="has ended with it"):
            model.lane("clerk", **options | {"agent": "Handle: ${input.data}"})
    model["clerk-v1-answer"].start()
    clerk.start()
    model["inbox"].put(asks([22]))
    model.settle()
    assert sorted(one["order"] for one in asked) == ["A 21", "A 22"]
    assert model["done"].count() == 18


def test_a_tool_that_gives_a_list_makes_one_token(model, shop, monkeypatch):
    monkeypatch.setattr(Shop, "do_GET", lambda self: self.reply(200, [{"at": self.path}] * 2))
    model.add_tool("find", http=f"http://{shop.host}/${{input.data.id}}")

    def turns(given, results):
        if not results:
            return "CALL_TOOL", {"toolId": "find", "input": {"id": given["order"]}}
        return "DONE", {"at": results[0]["result"][0]["at"]}

    clerk, asked, _ = hire(model, turns, asks(range(10, 25)), role="t")
    clerk.crystallize(LOOSE).approve()
    model["inbox"].put(asks([30]))
    model.settle()
    assert (asked, model["done"].count()) == ([], 16)
    assert held(model, "done")["A 30"]["at"] == "/A%2030"


def number(given):
    return int(given["order"][2:])


def wanders(given, results):
    tool = ("LIST_PLACES", "VERIFY_NET", "DONE")[number(given) % 3]
    return ("DONE" if results else tool), {}


@pytest.mark.parametrize(
    ("turns", "reason"),
    [
        (wanders, "diverge at the first step: LIST_PLACES in 2, VERIFY_NET in 2, DONE in 1"),
        (lambda _, results: ("DONE" if results else "LIST_PLACES", {}), "calls LIST_PLACES"),
        (lambda given, _: ("DONE", {"n": number(given) ** 2}), r"answer\.n could not be explained"),
        (lambda given, _: ("DONE", {"late": number(given) > 10}), "another answer in 4"),
    ],
)
def test_no_chain_is_invented(model, turns, reason):
    clerk, *_ = hire(model, turns, asks(range(15)))
    with pytest.raises(wb.Refused, match=reason):
        clerk.crystallize(LOOSE)
    assert model.proposals().empty


def test_a_chain_cannot_write_where_the_agent_no_longer_may(model, shop):
    clerk, *_ = refunder(model, shop)
    model["mail"].restrict(writers=["someone"])
    with pytest.raises(wb.Refused, match="mail"):
        clerk.crystallize(LOOSE)


def test_awkward_text_stays_text(model):
    chance = random.Random(6)
    pieces = ["${job.data}", '"', "\\", "é", " ", "a", "\n", "{"]

    def text():
        return "".join(chance.choices(pieces, k=6))

    def turns(given, _):
        return "DONE", {"a ${key}": ["\\${x}", f"<{given['Ticket ID']}>"], "tags": given["tags"]}

    history = [{"Ticket ID": text(), "tags": [text()], "kind": '${"}'} for _ in range(21)]
    clerk, *_ = hire(model, turns, history)
    proposal = clerk.crystallize(LOOSE)
    assert proposal.mistakes.empty
    assert proposal.coverage > 0.6
