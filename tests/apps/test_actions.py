import json
from functools import partial

import pytest

import workbench as wb
from tests.apps.desk import manifest, race, user
from workbench.engine import tokens
from workbench.nets import lookups

JOB = {"job": "j1"}


@pytest.fixture
def desk(model):
    app = model.add_app(manifest())
    app.act("report", JOB | {"fault": "leak"})
    return app


def latest(model):
    return model.connection.follow()["cursor"]


def test_adding_the_same_manifest_again_changes_nothing(model, desk, tmp_path):
    path, before = tmp_path / "app.json", latest(model)
    path.write_text(json.dumps(manifest()), encoding="utf-8-sig")
    assert model.add_app(path).store("jobs").count() == 1
    assert latest(model) == before and list(model.apps()["name"]) == ["desk"]
    broken = manifest()
    broken["application"]["actions"][0]["targetRole"] = "job"
    with pytest.raises(wb.Invalid, match="Did you mean 'jobs'"):
        model.add_app(broken)


def test_fifty_racing_claims_have_one_winner(model, desk):
    apps = [user(model, f"user:{n}").app("desk") for n in range(50)]
    outcomes = race([partial(app.act, "claim", JOB) for app in apps])
    [won] = [outcome for outcome in outcomes if isinstance(outcome, dict)]
    assert {o.facts["guard"] for o in outcomes if o is not won} == {"where"}
    assert model["jobs"].query()[0].data["owner"] == won["data"]["actor"]
    assert model["log"].count() == 1


def test_a_key_gives_the_first_result_and_refuses_other_input(model, desk):
    first = desk.act("claim", JOB, key="k")
    assert desk.act("claim", JOB, key="k") == first and model["log"].count() == 1
    with pytest.raises(wb.Refused, match="another request"):
        desk.act("claim", {"job": "j2"}, key="k")


def test_the_actor_is_whoever_acts_and_guards_see_that(model, desk):
    ana, bo = (user(model, name).app("desk") for name in ("user:ana", "user:bo"))
    made = ana.act("report", {"job": "j2", "fault": "x", "createdBy": "user:bo"})
    assert made["data"]["createdBy"] == "user:ana"
    [job] = ana.act("claim", JOB | {"actor": "user:bo"})["updated"]
    with pytest.raises(wb.Refused) as refusal:
        ana.act("close", JOB | {"actor": "user:bo"})
    assert refusal.value.facts["guard"] == "compare"
    assert ana.available("jobs", job) == {"amend": JOB}
    assert bo.available("jobs", job) == {"close": JOB, "amend": JOB}


def test_a_failed_action_names_its_fields_and_leaves_nothing(model, desk):
    before = latest(model)
    with pytest.raises(wb.Invalid) as error:
        desk.act("report", {"job": 3, "state": "closed"})
    assert error.value.facts["fields"].keys() == {"job", "fault", "state"}
    with pytest.raises(wb.Refused, match="exists already"):
        desk.act("report", JOB | {"fault": "again"})
    with pytest.raises(wb.Invalid, match="fault: 7 is not"):
        desk.act("amend", JOB | {"fault": 7})
    assert latest(model) == before
    strict = manifest()
    strict["application"]["stores"][0]["schema"] = {"required": ["reason"]}
    with pytest.raises(wb.Invalid, match="reason"):
        model.add_app(strict).act("claim", JOB)
    assert model["jobs"].query()[0].data["state"] == "open"


def test_input_cannot_change_what_a_command_runs(desk):
    given = {"job": "${action}; x", "executor": "bash", "args": {"command": "ls"}}
    token = desk.act("probe", given)["data"]
    assert (token["executor"], desk.store("runs").count()) == ("script", 1)
    assert token["args"] == {"toolId": "probe", "argv": ["${action}; x", "probe"], "env": {}}


def test_a_user_of_one_application_has_its_actions_and_no_more(model, desk):
    model.add_app(manifest() | {"name": "other"})
    model.add_app(manifest(permissions={"readStores": ["log"], "actions": ["claim"]}))
    ana = user(model, "user:ana")
    app = ana.app("desk")
    app.act("claim", JOB)
    assert app.store("log").count() == 1 and list(ana.apps()["name"]) == ["desk"]
    for barred in (
        lambda: app.store("log").put({}),
        lambda: app.store("jobs").count(),
        lambda: app.act("amend", JOB),
        lambda: ana.app("other"),
        lambda: model.acting_as(wb.Principal("user:reader")).app("desk").act("amend", JOB),
    ):
        with pytest.raises((wb.Refused, wb.NotFound)):
            barred()
    model["jobs"].restrict(writers=["user:bo"])
    with pytest.raises(wb.Refused, match="may not write"):
        app.act("claim", JOB)


def test_a_guard_stops_reading_a_large_place_and_survives_a_rollback(model, desk, monkeypatch):
    monkeypatch.setattr(lookups, "LARGE_PLACE", 100)
    model["jobs"].put([{"job": f"n{n}", "state": "open"} for n in range(200)])
    for n in range(2):
        desk.act("claim", {"job": f"n{n}"})
    read, scan = [], tokens.scan
    monkeypatch.setattr(tokens, "scan", lambda *a: (read.append(t) or t for t in scan(*a)))

    def report(job):
        return "app.act", {"app": "desk", "action": "report", "input": {"job": job, "fault": ""}}

    with pytest.raises(wb.Refused, match="exists already"):
        model.connection.call("batch", {"calls": [report("gone"), report("gone")]})
    model.connection.call(*report("kept"))
    model["jobs"].update('job == "n9"', {"job": "renamed"})
    read.clear()
    for job in ("kept", "renamed", "n150"):
        desk.act("claim", {"job": job})
    with pytest.raises(wb.Refused, match="no token"):
        desk.act("claim", {"job": "gone"})
    assert len(read) < 5
