from tests.apps.desk import manifest


def test_mcp_and_rest_do_the_same_action_and_only_a_person_decides(server, agent):
    agent("add_app", manifest=manifest() | {"name": "repairs"})
    made = agent("do_action", app="repairs", action="report", input={"job": "a", "fault": "b"})
    offered = agent("available_actions", app="repairs", role="jobs", token=made["token"])["actions"]
    claim = {"app": "repairs", "action": "claim", "input": offered["claim"]}
    with server.open("tools") as notebook:
        notebook.approval("asked", approved="allowed")
        [token] = notebook["asked"].put({})
    approve = {"app": "asked", "action": "approve", "input": {"token": token, "version": 1}}
    assert "only a person" in agent.error("do_action", **approve)
    assert "only a person" in agent.error("batch", calls=[["app.act", approve]])

    credential = server.credential("user", ["tools"], name="dana", apps=("repairs", "asked"))
    with server.http(credential=credential) as http:
        act = "/api/models/tools/app.act"
        assert "client:dana" in http.post(act, json=claim).text
        again = http.post(act, json=claim)
        assert (again.status_code, again.json()["facts"]["guard"]) == (409, "where")
        assert http.post("/api/models/tools/places/jobs/tokens", json={}).status_code == 403
        assert http.post(act, json=approve).is_success
