"""A worker outside any runner: claim, checkpoint, suspend, and end an attempt behind a fence."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

import workbench as wb
from tests.contract.stage import data, numbers, put, until


class Worker:
    def __init__(self, model, name="one", **limits):
        self._connection = model.acting_as(wb.Principal(f"w:{name}", {"work"}, **limits)).connection

    def claim(self):
        return self._connection.call("work.claim", {"lane": "ask", "worker": "w"})

    def __call__(self, verb, claim, **arguments):
        arguments |= {"worker": "w", "attempt": claim["attempt"]}
        return self._connection.call(f"work.{verb}", arguments)


@pytest.fixture
def lane(model):
    """No runner here has an LLM for it."""
    options = {"writes": "out", "errors": "failed", "retry": {"maxAttempts": 2, "backoffMs": 0}}
    lane = model.lane("ask", reads="in", llm="Double ${input.data.n}", **options).start()
    put(model, "in", 1)
    model.add_place("replies")
    return lane


@pytest.fixture
def worker(model, lane):
    return Worker(model)


def test_a_claim_holds_its_token_until_the_result_is_routed(model, worker):
    claim = worker.claim()
    assert claim["inputs"]["input"]["data"] == {"n": 1}
    assert claim["request"]["prompt"] == "Double 1"
    assert Worker(model, "two").claim() is None
    worker("heartbeat", claim)
    worker("complete", claim, result={"double": 2})
    assert (data(model["in"]), data(model["out"])) == ([], [{"n": 1, "double": 2}])


def test_each_claim_is_one_fire_oldest_first(model, worker):
    put(model, "in", 2, 3)
    assert [worker.claim()["inputs"]["input"]["data"]["n"] for _ in range(2)] == [1, 2]
    assert list(model.in_flight().status) == ["running"] * 2


def test_a_stopped_or_paused_lane_gives_no_work(model, lane, worker):
    lane.stop()
    assert worker.claim() is None
    model.pause()
    lane.start()
    assert worker.claim() is None


def test_a_pure_lane_needs_no_worker(model, worker):
    model.lane("ask", reads="aside")
    with pytest.raises(wb.Refused, match="needs no worker"):
        worker.claim()


def test_a_passing_failure_resumes_from_its_checkpoint_under_the_same_key(model, worker):
    first = worker.claim()
    worker("checkpoint", first, saved={"step": 2})
    worker("fail", first, error="line down", passing=True)
    second = until(worker.claim)
    assert (second["saved"], second["idempotency_key"]) == ({"step": 2}, first["idempotency_key"])
    worker("fail", second, error="still down", passing=True)
    [failure] = data(model["failed"])
    assert (failure["error"], failure["attempts"]) == ("still down", 2)


def test_a_final_failure_is_not_offered_again(model, worker):
    worker("fail", worker.claim(), error="no such thing")
    assert (worker.claim(), numbers(model["failed"])) == (None, [1])


def test_an_abandoned_fire_uses_no_attempt(model, worker):
    for _ in range(3):
        worker("abandon", worker.claim())
    worker("complete", worker.claim(), result={})
    assert list(model.fires().attempts) == [1]


@pytest.mark.parametrize("early", [False, True], ids=["reply comes later", "reply came first"])
def test_a_suspended_fire_keeps_its_tokens_and_wakes_on_a_matching_token(model, worker, early):
    put(model, "replies", *[7] * early)
    worker("suspend", worker.claim(), place="replies", arcql="$.n == 7", saved="asked")
    if not early:
        put(model, "replies", 6)
        assert worker.claim() is None
        assert list(model.in_flight().status) == ["suspended"]
        assert model["in"].query()[0].meta.claimed
        put(model, "replies", 7)
    woken = until(worker.claim)
    assert (woken["saved"], woken["woken_by"]["data"]) == ("asked", {"n": 7})
    worker("complete", woken, result={})
    assert numbers(model["out"]) == [1]


def test_a_suspended_fire_wakes_on_a_token_that_is_updated_to_match(model, worker):
    [reply] = put(model, "replies", 6)
    worker("suspend", worker.claim(), place="replies", arcql="$.n == 7")
    assert worker.claim() is None
    model["replies"].update(reply, n=7)
    assert worker.claim()["woken_by"]["data"] == {"n": 7}


def test_a_suspended_fire_wakes_though_another_lane_consumes_the_token(model, worker):
    model.lane("file", reads="replies", writes="archive", priority=9).start()
    worker("suspend", worker.claim(), place="replies")
    put(model, "replies", 7)
    until(model["archive"].count)
    assert worker.claim()["woken_by"]["data"] == {"n": 7}


def test_a_woken_fire_goes_to_no_worker_who_may_not_read_what_woke_it(model, worker):
    worker("suspend", worker.claim(), place="replies")
    put(model, "replies", 7)
    with pytest.raises(wb.Refused, match="may not read"):
        Worker(model, "two", reads=["in", "out", "failed"]).claim()
    assert worker.claim()["woken_by"]["data"] == {"n": 7}


def test_removing_the_lane_frees_the_tokens_of_a_suspended_fire(model, lane, worker):
    worker("suspend", worker.claim(), place="replies", saved=1)
    lane.remove()
    assert model["in"].delete("FROM $") == 1


def test_an_attempt_that_has_ended_is_fenced_off(model, worker):
    old = worker.claim()
    worker("abandon", old)
    new = worker.claim()
    for verb, arguments in [
        ("heartbeat", {}),
        ("checkpoint", {"saved": 1}),
        ("suspend", {"place": "replies"}),
        ("complete", {"result": {"by": "old"}}),
        ("fail", {"error": "late"}),
        ("abandon", {}),
    ]:
        with pytest.raises(wb.Refused, match="no longer holds"):
            worker(verb, old, **arguments)
    worker("complete", new, result={"by": "new"})
    assert data(model["out"]) == [{"n": 1, "by": "new"}]


def test_nobody_can_end_the_attempt_of_another_principal(model, worker):
    claim = worker.claim()
    with pytest.raises(wb.Refused, match="no longer holds"):
        Worker(model, "two")("complete", claim, result={})
    worker("heartbeat", claim)


def test_a_bad_report_is_refused_and_the_claim_stands(model, worker):
    claim = worker.claim()
    with pytest.raises(wb.Invalid):
        worker("complete", claim, result={"n": object()})
    with pytest.raises(wb.Invalid):
        worker("suspend", claim, place="replies", arcql="$.n ==")
    with pytest.raises(wb.Invalid):
        worker("heartbeat", {"attempt": 10**30})
    worker("complete", claim, result={})
    assert numbers(model["out"]) == [1]


def poll(model, serial, offers=({"lane": "ask"},), holding=(), **more):
    asked = {"worker": "w", "serial": serial, "offers": list(offers), "holding": list(holding)}
    guest = model.acting_as(wb.Principal("w:one", {"work"})).connection
    return guest.call("work.poll", asked | {"seconds": 0} | more)


def test_a_poll_takes_several_fires_and_tells_which_are_lost(model, worker):
    put(model, "in", 2, 3, 4)
    first, second = poll(model, 1, slots=2)["fires"]
    worker("complete", first, result=[{"k": 1}, {"k": 2}], each=True)
    reply = poll(model, 2, holding=[first["attempt"], second["attempt"]], slots=2)
    assert (reply["lost"], len(reply["fires"])) == ([first["attempt"]], 1)
    assert data(model["out"]) == [{"n": 1, "k": 1}, {"n": 1, "k": 2}]


def test_a_waiting_poll_gets_a_fire_made_by_hand(model, lane, worker):
    lane.stop()
    assert poll(model, 1)["fires"] == []
    with ThreadPoolExecutor() as pool:
        fired, serials = pool.submit(lane.fire), count(2)
        [fire] = until(lambda: poll(model, next(serials), seconds=3)["fires"])
        worker("complete", fire, result={})
        assert fired.result().status == "succeeded"


def test_an_offer_makes_a_lane_ready_until_it_is_withdrawn(model, lane, worker):
    assert lane.diagnose().reason == "no_provider"
    poll(model, 1, offers=[{"lane": "ask", "source": "def other(): ..."}])
    assert lane.diagnose().reason == "no_provider"
    poll(model, 2, slots=1)
    put(model, "in", 2)
    assert lane.diagnose().reason == "ready"
    with pytest.raises(wb.Timeout):
        model.settle(0.05)
    guest = model.acting_as(wb.Principal("w:one", {"work"})).connection
    guest.call("work.withdraw", {"worker": "w", "holding": []})
    assert lane.diagnose().reason == "no_provider" and model.in_flight().empty


def test_a_worker_reports_an_outage_or_a_fault_with_its_facts(model, worker):
    worker("outage", worker.claim(), reason="no_host", message="later", retry_after=0)
    claim = until(worker.claim)
    with pytest.raises(wb.Invalid, match="'kept'"):
        worker("fail", claim, error="no", facts={"kept": []})
    worker("fail", claim, error="no", code="exception", facts={"traceback": "line 1"})
    [error] = data(model["failed"])
    assert (error["cause"], error["traceback"], error["attempts"]) == ("exception", "line 1", 1)
