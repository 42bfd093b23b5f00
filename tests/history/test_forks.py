"""Copies for what-if work, and comparing them."""

import threading
import warnings
from pathlib import Path

import pytest

import workbench as wb


def test_a_fork_is_paused_runs_with_functions_and_mocks_and_leaves_the_original_alone(stored):
    stored.use_llm(wb.MockLLM(lambda request: {"kind": "bug"}))
    stored.lane("ask", reads="in", llm="JSON ${input.data.n}", writes="mid").start()
    stored.lane("double", reads="mid", writes="out", function=lambda t: {"n": t["n"] * 2})
    stored.lane("always", reads="urgent", writes="out", pause_exempt=True).start()
    before = len(stored.events())
    with stored.fork() as fork, warnings.catch_warnings(action="ignore"):
        file = Path(fork.connection.runner.store.address)
        fork["in"].put({"n": 2})
        fork["urgent"].put({"n": 9})
        fork.settle(30)
        assert fork.paused and fork.fires().empty
        fork.resume()
        fork.settle(30)
        assert sorted(fork["out"].tokens().n) == [4, 9]
        fork.verify()
    assert len(stored.events()) == before and not file.parent.exists()


def test_a_fork_has_no_secrets_or_webhooks_and_does_not_act_on_the_world(model, tmp_path):
    model.pause()
    model.lane("touch", reads="in", command=["touch", str(tmp_path / "touched")]).start()
    model["touch"].set_credentials(KEY="a-secret-value")
    model.connection.call("webhook.add", {"hook": "h", "place": "in"})
    model["in"].put({})
    with pytest.warns(wb.WorkbenchWarning, match="has stopped them: 'touch'"):
        fork = model.fork()
    with fork, warnings.catch_warnings(action="ignore"):
        fork.resume()
        fork.settle(30)
        assert fork["touch"].diagnose().reason == "stopped" and fork["in"].count() == 1
        assert not fork.connection.call("webhook.list")
        ours, theirs = fork.connection.runner, model.connection.runner
        assert not ours.resources.secrets("touch") and ours.uid != theirs.uid
    assert theirs.resources.secrets("touch") and not (tmp_path / "touched").exists()


def test_a_fire_in_flight_stays_the_originals_and_its_token_waits_in_the_fork(stored):
    began, release = threading.Event(), threading.Event()

    @stored.lane(reads="in", writes="out")
    def slow(token):
        began.set()
        release.wait(60)
        return token

    stored["in"].put({"n": 1})
    assert began.wait(60)
    with stored.fork() as fork:
        release.set()
        assert fork.in_flight().empty and not fork["in"].query()[0].meta.claimed
        fork.resume()
        fork.settle(30)
        assert fork.fires().attempts.tolist() == [1]
        fork.verify()
    stored.settle(30)
    assert stored["out"].count() == 1


def test_a_fork_of_the_past_has_accepted_only_the_keys_and_files_of_then(stored, tmp_path):
    early, late = tmp_path / "early.csv", tmp_path / "late.csv"
    early.write_text("id\n1\n")
    late.write_text("id\n2\n")
    inbox = stored.add_place("in")
    inbox.load(early, key="id")
    then = stored.at("0s")
    inbox.load(late, key="id")
    inbox.put({"id": 1})
    with then.fork() as fork, warnings.catch_warnings(action="ignore"):
        assert fork["in"].load(early).repeat and not fork["in"].put({"id": 1}, key="id")
        assert fork["in"].load(late, key="id").added == 1
        fork.verify()


def test_a_named_fork_stays_and_replaces_nothing(model):
    model.add_place("in").put({"n": 1})
    model.fork("what-if").close()
    with wb.open("what-if") as fork:
        assert fork.paused and fork["in"].count() == 1
    with pytest.raises(wb.Refused, match="already, and it was left alone"):
        model.fork("what-if")
    with pytest.raises(wb.Refused, match="'admin' right"):
        model.acting_as(wb.Principal("user:guest")).fork()


def test_a_model_and_its_fork_are_compared_token_by_token(shop):
    start = shop.events(types="token.added").id.max()
    with shop.fork(at=start) as fork:
        fork["prices"].update("FROM $", each=5)
        fork.start()
        fork.resume()
        fork.settle(30)
        comparison = shop.compare(fork)
    rows = comparison.changes.query("kind == 'token' and id in ['priced', 'prices']")
    assert sorted(rows[["id", "field", "before", "after"]].values.tolist()) == [
        ["priced", "due.usd", 3, 5],
        ["priced", "due.usd", 6, 10],
        ["prices", "each", 3, 5],
    ]
    assert "in 'priced', due.usd: 6 → 10" in repr(comparison)


def test_two_moments_are_compared_and_users_text_stays_text(shop):
    then = shop.at("0s")
    assert not shop.compare(then)
    [token] = shop["priced"].put({"note": "<script>"})
    shop["prices"].update("FROM $", each=True)
    shop["split"].remove()
    comparison = shop.compare(then.event)
    assert comparison.rows == then.compare(shop).rows
    assert (
        comparison.rows
        == shop.connection.call("history.compare", {"before": then.event})["changes"]
    )
    assert sorted(comparison.changes[["kind", "id", "change"]].values.tolist()) == [
        ["lane", "split", "removed"],
        ["place", "priced", "changed"],
        ["token", "priced", "added"],
        ["token", "prices", "changed"],
    ]
    assert f"+ token {token} in" in repr(comparison) and "<script>" not in comparison._repr_html_()
    guest = shop.acting_as(wb.Principal("user:guest", reads=["priced"]))
    assert set(guest.compare(then.event).changes.id) == {"priced"}


def test_two_versions_of_a_lane_are_compared_as_written_and_as_they_ran(model):
    model.use_llm(wb.MockLLM(lambda request: {"score": 6}, pretend_usd_per_call=0.5))
    for tone, least in (("kind", 5), ("strict", 7)):
        prompt = f"You are a {tone} judge of essays. Give JSON for ${{input.data.n}}"
        routes = {f"score >= {least}": "good", "otherwise": "bad"}
        lane = model.lane("judge", reads="in", llm=prompt, routes=routes).start()
        if least == 5:
            with pytest.raises(wb.Refused, match="only one version"):
                lane.compare()
        model["in"].put({"n": 1})
        model.settle(30)
    comparison = lane.compare()
    changes = comparison.changes.set_index("field")
    assert changes.after["emit[0].when"] == "score >= 7"
    assert (changes.before["share_routed_to.good"], changes.after["share_routed_to.bad"]) == (1, 1)
    assert "a [-kind-] {+strict+} judge" in repr(comparison)
    with pytest.raises(wb.NotFound, match="versions 1 to 2, not 3"):
        lane.compare(1, 3)
