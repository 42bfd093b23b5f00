"""Memory and personas on a server, from an MCP client and from a notebook."""

import pytest

import workbench as wb
from tests.llm.servers import LlmServer, Say
from tests.mcp_server.agent import over_http


def test_a_client_keeps_its_working_memory_where_it_may(server):
    with server.open("minds") as notebook:
        notebook.add_place("own")
        with over_http(server.url, server.credential("writer", ["minds"])) as caller:
            plan = caller("memory_write", text="The plan is to ship on Friday", tags=["plan"])["id"]
            caller("memory_write", text="QA needs two days", links=[plan])
            assert caller("memory_recall", query="friday?")["memories"][0]["id"] == plan
            assert caller("memory_follow", id=plan)["memories"][0]["direction"] == "in"
        assert notebook.memory().recall("plans")["id"].tolist() == [plan]
        with over_http(server.url, server.credential("writer", ["minds"], ["own"])) as caller:
            assert "may not read 'memory'" in caller.error("memory_recall", query="friday")
            mine = caller("memory_write", text="Mine", place="own")["id"]
            assert caller("memory_forget", ids=[mine], place="own") == {"forgotten": 1}


def test_a_client_spawns_a_persona_and_a_notebook_talks_to_it(server):
    def think(call):
        if call.turn:
            return "Shipped."
        return Say("", calls=[("ASK_USER", {"question": "Sure?"})]) if "?" in call.prompt else "Hi."

    with (
        server.open("minds") as notebook,
        LlmServer("ollama", answer=think) as llm,
        over_http(server.url, server.credential("admin", ["minds"])) as caller,
    ):
        caller("spawn_persona", persona="ada", charter="Help.")
        ada = notebook.persona("ada", "Help.")
        assert len(ada.lane.versions()) == 1
        with pytest.raises(wb.Refused, match="use_llm"):
            ada.ask("Hello")
        notebook.use_llm("ollama:test", base_url=llm.url)
        assert caller("ask_persona", persona="ada", message="Hello")["answer"] == "Hi."
        assert ada.ask("Ship?", timeout=30).question["question"] == "Sure?"
        assert ada.reply("yes", timeout=30) == "Shipped."
