"""Each flag's tools, used as they are meant to be."""

# ruff: noqa: F811  (fixtures are imported)

import itertools
import json
import os

import pytest

import workbench as wb
from tests.agents.errands import Errands, held, lane
from tests.http.conftest import lookups, serve, server  # noqa: F401
from tests.tools.conftest import engines  # noqa: F401
from workbench.agents.native.box import TOOLS
from workbench.agents.roles import FLAG_OF, ORDER, PROFILES, Role

CONTROL = {"THINK", "DONE", "FAIL"}


@pytest.fixture
def errands(model):
    return Errands(model)


@pytest.mark.parametrize(
    ("written", "flags"),
    [
        *[("r", "r"), ("rw", "rw"), ("r--h-", "rh"), ("rwl", "rwl"), ("", ""), ("---", "")],
        *[("rw\N{EN DASH}", "rw"), ("r\N{EM DASH}", "r"), ("rwxhludcts", "rwxhludcts")],
        *[("r---------m", "rm"), ("rwxh------m", "rwxhm"), (ORDER, ORDER)],
        *[
            ("m", ""),
            ("rwm", "rw"),
            ("r--------m", "r"),
            ("r----------m", "r"),
            ("mrwxhludcts", ORDER[:-1]),
        ],
    ],
)
def test_only_the_full_form_grants_m(written, flags):
    assert Role.parse(written).flags == set(flags)


def test_every_role_survives_being_written_out():
    for chosen in itertools.product((False, True), repeat=len(ORDER)):
        role = Role(frozenset(itertools.compress(ORDER, chosen)))
        assert Role.parse(str(role)) == role
        assert all(role.tools(profile) <= role.tools() for profile in PROFILES)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"role": "admin"}, "'a', which is no flag"),
        ({"role": "rr"}, "a flag twice"),
    ],
)
def test_a_bad_role_is_refused_at_deploy(model, action, message):
    with pytest.raises(wb.Invalid, match=message):
        model.lane("bot", reads="in", agent={"nl": "go", **action})


@pytest.mark.parametrize(
    ("role", "action", "acting"),
    [
        ("rwxh", {}, set()),
        ("rw", {"allowedTools": ["DELETE_TOKEN", "HTTP_CALL"]}, {"DELETE_TOKEN"}),
        ("rw", {"requireWritesTo": ["notes"]}, {"CREATE_TOKEN"}),
    ],
)
def test_an_unknown_profile_warns_and_keeps_only_what_is_asked_for(errands, role, action, acting):
    errands.model.add_place("notes")
    with pytest.warns(wb.WorkbenchWarning) as warned:
        errands.hire(role, action={"capabilityProfile": "token-workr", **action})
    assert "'token-worker'" in str(warned[0].message)
    errands.send(("CREATE_TOKEN", {"placePath": "notes", "tokenData": {}}))
    assert set(errands.offered["bot"]) - CONTROL - Role.parse("r").tools() == acting


def test_each_flag_offers_its_own_tools_and_no_others(errands):
    assert TOOLS.keys() == FLAG_OF.keys() - {"MCP_CALL"}
    for flag in ORDER[:-1]:
        errands.hire(flag)
        errands.send()
        own = {name for name, its in FLAG_OF.items() if its == flag}
        assert own and set(errands.offered["bot"]) == own | CONTROL
    errands.hire("r---------m")
    assert "'h' (http)" in errands.is_refused("HTTP_CALL", url="http://host.invalid/")
    errands.hire("rh", action={"capabilityProfile": "token-worker"})
    assert "capabilityProfile" in errands.is_refused("HTTP_CALL", url="http://host.invalid/")
    assert "CREATE_TOKEN" not in errands.offered["bot"] and "QUERY_TOKENS" in errands.offered["bot"]


def test_every_argument_is_described_in_a_plain_schema():
    for name, tool in TOOLS.items():
        schema = tool.spec.schema
        assert tool.spec.description and "$ref" not in json.dumps(schema)
        assert set(schema["required"]) <= schema["properties"].keys()
        assert [
            key for key, part in schema["properties"].items() if "description" not in part
        ] == [], name


def test_r_and_w_work_on_tokens_in_the_agents_name(model, errands):
    errands.hire("rw")
    errands.does("CREATE_PLACE", placeId="notes")
    path = "/root/workspace/places/notes"
    first = errands.does("CREATE_TOKEN", placePath=path, tokenName="one", tokenData={"n": 1})
    errands.does("CREATE_TOKEN", place="notes", tokenData='{"n": 2}', tokenName=None)
    errands.does("UPDATE_TOKEN", placePath="notes", tokenId=first["tokenId"], tokenData={"x": 1})
    found = errands.does("QUERY_TOKENS", placePath="notes", query="x == 1", meta=True)["tokens"]
    assert [(t["data"], t["meta"]["name"]) for t in found] == [({"n": 1, "x": 1}, "one")]
    assert errands.does("DELETE_TOKEN", placePath="notes", query="n == 2") == {"deleted": 1}
    assert errands.does("COUNT_TOKENS", placePath="notes") == {"count": 1}
    assert {"id": "notes", "count": 1} in errands.does("LIST_PLACES")["places"]
    assert set(model.events(place="notes").actor) == {"agent:bot"}
    assert "needs 'tokenData'" in errands.is_refused("CREATE_TOKEN", placePath="notes")
    assert "'notes'" in errands.is_refused("CREATE_TOKEN", placePath="note", tokenData={})


def test_w_and_x_extend_the_running_net_and_l_explains_it(model, errands):
    errands.hire("rwxl")
    double = {"n": "${input.data.n * 2}"}
    errands.does("CREATE_TRANSITION", transitionId="double", reads="a", map=double, writes="b")
    errands.does("DEPLOY_TRANSITION", inscription=lane("copy", reads="b", writes="c"))
    for data in ({"n": 2}, {}):
        errands.does("CREATE_TOKEN", placePath="a", tokenData=data)
    assert errands.does("DIAGNOSE_TRANSITION", transitionId="double")["reason"] == "stopped"
    assert errands.does("FIRE_ONCE", transitionId="double")["outputs"][0]["data"] == {"n": 4}
    errands.does("START_TRANSITION", transitionId="double")
    [made] = model["c"].query()
    lineage = errands.does("GET_LINEAGE", tokenId=made.id)["versions"]
    assert [version["place"] for version in lineage] == ["c", "b", "a"]
    assert len(errands.does("LIST_PARKED", transitionId="double")["parked"]) == 1
    assert errands.does("RETRY_PARKED", transitionId="double") == {"freed": 1}
    errands.does("STOP_TRANSITION", transitionId="double")
    [stop] = errands.does("QUERY_EVENTS", transitionId="double", limit=1)["events"]
    assert (stop["type"], stop["actor"]) == ("lane.stopped", "agent:bot")
    assert errands.does("GET_INSCRIPTION", transitionId="copy")["actor"] == "agent:bot"
    links = [{"lane": "next", "reads": "a", "writes": "z", "options": {"link": "precedes"}}]
    errands.does("CREATE_NET", netId="mine", lanes=links)
    assert errands.does("GET_LINKED_PLACES", placePath="a")["places"][0]["place"] == "z"
    assert [one["id"] for one in errands.does("GET_NET_STRUCTURE", net="mine")["lanes"]] == ["next"]
    assert "double" in errands.does("EXPORT_PNML")["document"]
    assert errands.does("VERIFY_NET")["findings"]
    assert "bot" in [row["lane"] for row in errands.does("GET_USAGE")["lanes"]]
    errands.does("DELETE_TRANSITION", transitionId="next")
    errands.does("DELETE_PLACE", placeId="z")
    assert "z" not in model and "next" not in model


def test_h_reaches_only_public_or_allowed_hosts_and_brings_no_credentials(errands, serve):
    allowed, private = serve(), serve()
    bot = errands.hire("h", allow_hosts=[f"api.test:{allowed.port}"])
    bot.set_credentials(KEY="planted-secret")
    url = f"http://api.test:{allowed.port}/"
    text = "${credentials.KEY}"
    reply = errands.does("HTTP_CALL", url=url, headers={"X-Key": text}, body={"k": text})
    assert reply == {"status": 200, "body": {"ok": True}}
    sent = allowed.only_request
    assert (sent.method, sent.headers["x-key"], sent.json) == ("POST", text, {"k": text})
    allowed.replies((404, "no such page"), (302, "", {"Location": private.url}))
    assert "404" in errands.is_refused("HTTP_CALL", url=url)
    for target in (url, private.url, f"http://other.test:{private.port}/"):
        assert "allowHosts" in errands.is_refused("HTTP_CALL", url=target)
    assert "not a valid http" in errands.is_refused("HTTP_CALL", url="file:///nothing")
    assert private.requests == []


def test_d_t_and_s_each_run_their_own_part_of_the_catalog(
    model, errands, server, engines, monkeypatch
):
    monkeypatch.setenv("PATH", f"{engines}{os.pathsep}{os.environ['PATH']}")
    schema = {"type": "object", "required": ["n"]}
    model.add_tool("echo", script='cat; test -z "$1" || exit 3', runtime="sh", input_schema=schema)
    model.add_tool("boxed", image="tiny", command=["go"])
    model.add_tool("bare", image="tiny")
    model.add_tool("service", http={"url": server.url, "method": "POST"})
    model.add_tool("twice", net=("asked", "answered"))
    model.lane("work", reads="asked", map={"n": "${input.data.n * 2}"}, writes="answered").start()
    errands.hire("dts")

    def listed(tool):
        return [one["toolId"] for one in errands.does(tool)["tools"]]

    assert listed("LIST_SCRIPTS") == ["echo"] and listed("DOCKER_LIST") == ["bare", "boxed"]
    assert listed("LIST_TOOLS") == ["service", "twice"]
    assert errands.does("RUN_SCRIPT", toolId="echo", input={"n": 1}) == {"result": {"n": 1}}
    assert "schema" in errands.is_refused("RUN_SCRIPT", toolId="echo")
    assert "3" in errands.is_refused("RUN_SCRIPT", toolId="echo", input={"n": 1}, args=["x"])
    ran = errands.does("DOCKER_RUN", toolId="boxed", args=["--privileged"])["result"]
    assert ran["argv"][-3:] == ["tiny", "go", "--privileged"]
    assert "choose the program" in errands.is_refused("DOCKER_RUN", toolId="bare", args=["sh"])
    assert errands.does("CALL_TOOL", toolId="service", input={"n": 1}) == {"result": {"ok": True}}
    assert server.only_request.json == {"n": 1}
    for n in (1, 2):
        assert errands.does("CALL_TOOL", toolId="twice", input={"n": n})["result"] == {"n": 2 * n}
    assert "runs no 'echo'" in errands.is_refused("CALL_TOOL", toolId="echo", input={"n": 1})
    model.lane("run", watches="asked", command=["true"])
    assert "command lane 'run'" in errands.is_refused("CALL_TOOL", toolId="twice", input={"n": 1})
    assert held(model, "asked") == []
