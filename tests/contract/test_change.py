"""Changing lanes, places and nets while a model runs."""

import shutil

import pytest

import workbench as wb
from tests.contract.stage import Gate, data, in_a_new_process, mock, numbers, put, settle, until


def times(model, factor, **options):
    template = {"n": f"${{input.data.n * {factor}}}"}
    return model.lane("scale", reads="in", map=template, writes="out", **options)


def test_a_new_lane_is_stopped(model):
    lane = times(model, 2)
    put(model, "in", 1)
    model.settle(30)
    assert (lane.running, numbers(model["in"])) == (False, [1])


@pytest.mark.parametrize("running", [True, False])
def test_deploying_again_makes_a_new_version_and_keeps_it_running_or_stopped(model, running):
    lane = times(model, 2).start() if running else times(model, 2)
    times(model, 3)
    put(model, "in", 1)
    model.settle(30)
    assert (lane.version, lane.running) == (2, running)
    assert numbers(model["out"]) == [3] * running


def test_an_identical_inscription_changes_nothing(model):
    lane = times(model, 2)
    before = len(model.events())
    model.deploy(dict(reversed(lane.inscription.items())) | {"mode": "SINGLE"})
    assert (lane.version, len(model.events())) == (1, before)


def test_a_refused_inscription_leaves_the_lane_as_it_was(model):
    lane = times(model, 2).start()
    with pytest.raises(wb.Invalid, match="inptu"):
        model.lane("scale", reads="elsewhere", map={"n": "${inptu.data.n}"})
    assert (lane.version, lane.running, "elsewhere" in model) == (1, True, False)


def test_a_fire_in_flight_ends_on_the_version_that_it_began_with(model):
    gate = Gate()
    model.lane("scale", function=lambda token: gate(token), reads="in", writes="old")
    put(model, "in", 1, 2)
    gate.wait()
    times(model, 10)
    gate.open()
    model.settle(30)
    assert (numbers(model["old"]), numbers(model["out"])) == ([1], [20])
    assert list(model.fires().version) == [1, 2]


def test_a_lane_can_change_kind_roll_back_and_be_removed_without_touching_tokens(model):
    lane = times(model, 2)
    put(model, "in", 1)
    put(model, "out", 5)
    before = model["in"].query() + model["out"].query()
    model.lane("scale", reads="in", llm="?", writes="out")
    assert list(lane.rollback().versions().kind) == ["map", "llm", "map"]
    lane.remove()
    assert model["in"].query() + model["out"].query() == before
    assert ("scale" in model, repr(lane)) == (False, "<Lane 'scale': removed>")


def test_rolling_back_needs_a_version_to_go_to(model):
    lane = times(model, 2)
    with pytest.raises(wb.Refused, match="only one version"):
        lane.rollback()
    times(model, 3)
    times(model, 4)
    with pytest.raises(wb.NotFound, match="versions 1 to 3"):
        lane.rollback(7)
    put(model, "in", 1)
    assert lane.rollback(1).fire().outputs[0]["data"] == {"n": 2}


def test_a_fire_in_flight_ends_though_its_lane_is_removed(model):
    gate = Gate()
    lane = model.lane("slow", function=lambda token: gate(token), reads="in", writes="out")
    put(model, "in", 1, 2)
    gate.wait()
    lane.remove()
    gate.open()
    until(model["out"].count)
    assert (numbers(model["out"]), numbers(model["in"])) == ([1], [2])


def test_a_removed_lane_comes_back_stopped_with_its_history(model):
    times(model, 2).start().remove()
    lane = times(model, 2)
    assert (lane.running, list(lane.versions().version)) == (False, [1, 2])


def test_a_stopped_lane_can_be_fired_by_hand(model):
    lane = times(model, 2)
    put(model, "in", 1, 2)
    fired = lane.fire()
    assert (fired.status, [output["data"] for output in fired.outputs]) == ("succeeded", [{"n": 2}])
    assert (numbers(model["in"]), lane.running) == ([2], False)


def test_a_fire_by_hand_waits_through_the_retries_of_its_action(model):
    replies = iter([None, {"ok": True}])
    mock(model, lambda prompt: next(replies) or 1 / 0)
    lane = model.lane("ask", reads="in", llm="?", writes="out", retry={"backoffMs": 1})
    put(model, "in", 1, 2)
    assert lane.fire().outputs[0]["data"] == {"n": 1, "ok": True}
    assert numbers(model["in"]) == [2]


def test_a_fire_by_hand_that_cannot_happen_says_why(model):
    lane = times(model, 2, capacity=1)
    with pytest.raises(wb.Refused, match="'in', which holds 0"):
        lane.fire()
    put(model, "in", 1, 2)
    lane.fire()
    with pytest.raises(wb.Refused, match="capacity of 1"):
        lane.fire()
    with pytest.raises(wb.Refused, match="use_llm"):
        model.lane("ask", reads="in", llm="?").fire()
    assert (lane.running, numbers(model["in"])) == (False, [2])


def test_a_fire_by_hand_that_meets_an_outage_leaves_its_tokens_free(model):
    mock(model, lambda prompt: "fine")
    model.set_budget(tokens_per_day=1)
    put(model, "in", 1)
    with pytest.raises(wb.Refused, match="budget"):
        model.lane("ask", reads="in", llm="?").fire()
    assert not model["in"].query()[0].meta.claimed


def test_a_lane_with_no_inputs_fires_by_hand_each_time(model):
    lane = model.lane("source", map={"n": 1}, writes="out")
    assert lane.fire().fire < lane.fire().fire
    assert numbers(model["out"]) == [1, 1]


def test_removing_a_place_that_holds_tokens_or_has_lanes_is_refused(model):
    lane = times(model, 2)
    put(model, "in", 1)
    with pytest.raises(wb.Refused, match="used by 'scale'"):
        model["out"].remove()
    lane.remove()
    with pytest.raises(wb.Refused, match="holds 1 token"):
        model["in"].remove()
    model["out"].remove()
    assert list(model.places().id) == ["in"]


def test_removing_a_net_removes_only_the_drawing(model):
    net = model.net("front", [times(model, 2)])
    put(model, "in", 1)
    put(model, "aside", 1)
    assert (set(net.places().id), list(net.lanes().id)) == ({"in", "out"}, ["scale"])
    assert repr(net) == "<Net 'front': 2 places, 1 lane, 1 token>"
    net.remove()
    with pytest.raises(wb.NotFound, match="no net 'front'"):
        net.places()
    assert (model["scale"].version, numbers(model["in"])) == (1, [1])


def test_the_graph_has_a_node_for_each_place_and_lane_and_an_edge_for_each_arc(model):
    model.lane("sort", reads="in", watches="rules", routes={"n > 1": "big"}, errors="failed")
    graph = model.graph()
    assert graph.nodes["sort"]["type"] == "lane"
    assert graph.nodes["in"]["type"] == "place"
    assert set(graph.edges(data="style")) == {
        ("in", "sort", "consume"),
        ("rules", "sort", "read"),
        ("sort", "big", "emit"),
        ("sort", "failed", "error"),
    }


def test_an_earlier_version_does_not_replace_one_from_another_process(model, address, tmp_path):
    lane = times(model, 2)
    in_a_new_process(address, tmp_path, 'm.lane("scale", reads="in", writes="out")')
    with pytest.warns(wb.WorkbenchWarning, match="stays at version 2"):
        times(model, 2)
    assert lane.kind == "pass"
    assert times(model, 2, force=True).kind == "map"


def test_a_process_may_go_back_and_forth_between_its_own_versions(model):
    assert [times(model, factor).version for factor in (2, 3, 2)] == [1, 2, 3]


def test_running_a_notebook_again_does_not_undo_its_rollback(model, address, tmp_path):
    notebook = """
        for n in (1, 2):
            lane = m.lane("source", map={"n": n}, writes="out")
        lane.rollback()
    """
    in_a_new_process(address, tmp_path, notebook)
    assert "rolled it back already" in in_a_new_process(address, tmp_path, notebook).stderr
    assert model["source"].version == 3
    assert model["source"].rollback(2).version == 4


def test_a_function_is_versioned_by_its_source(model):
    def define(edited):
        if not edited:

            def step(token):
                return {"n": 1}
        else:

            def step(token):
                return {"n": 2}

        return model.lane(reads="in", writes="out")(step)

    assert [define(edited).version for edited in (False, False, True)] == [1, 1, 2]
    put(model, "in", 0)
    model.settle(30)
    assert numbers(model["out"]) == [2]


def test_defining_a_function_again_does_not_restart_a_lane_that_was_stopped(model):
    def step(token):
        return token

    model.lane(reads="in")(step).stop()
    assert not model.lane(reads="in")(step).running


def test_tokens_wait_while_a_name_that_a_function_needs_is_not_defined(model):
    notebook = {}
    exec("def step(token): return {'n': token['n'] * RATE}", notebook)
    lane = model.lane(reads="in", writes="out")(notebook["step"])
    put(model, "in", 2)
    assert "'RATE'" in settle(model).blocked["step"]
    assert lane.parked().empty
    notebook["RATE"] = 5
    until(model["out"].count)
    assert (numbers(model["out"]), list(model.fires().attempts)) == ([10], [1])


def test_pause_halts_every_lane_that_is_not_exempt_and_writes_an_audit_token(model):
    lane = times(model, 2).start()
    model.lane("alarm", reads="alerts", writes="sent", pause_exempt=True).start()
    model.pause("stocktaking")
    model.pause()
    put(model, "in", 1)
    put(model, "alerts", 1)
    assert list(settle(model).blocked) == ["scale"]
    assert (numbers(model["out"]), numbers(model["sent"])) == ([], [1])
    [audit] = data(model["workbench-audit"])
    assert (audit["action"], audit["reason"], audit["lanes"]) == ("pause", "stocktaking", ["scale"])
    with pytest.raises(wb.Refused, match="paused"):
        lane.fire()


def test_resume_restores_exactly_what_ran(model):
    times(model, 2).start()
    model.lane("idle", reads="aside", writes="out")
    model.pause()
    put(model, "in", 1)
    put(model, "aside", 7)
    model.resume()
    model.settle(30)
    assert (numbers(model["out"]), model["idle"].running, model.paused) == ([2], False, False)


def test_a_runner_claims_nothing_that_it_lacks_the_function_for(model, address, tmp_path):
    in_a_new_process(address, tmp_path, 'm.lane("step", function=lambda t: t, reads="in")')
    put(model, "in", 1)
    settle(model)
    assert model["step"].diagnose().reason == "no_host"
    assert not model["in"].query()[0].meta.claimed
    assert list(model.readiness().ready) == [False]


def test_a_copied_file_opens_paused(tmp_path):
    with wb.open(tmp_path / "original.db") as original:
        times(original, 2).start()
    shutil.copy(tmp_path / "original.db", tmp_path / "copy.db")
    with wb.open(tmp_path / "copy.db") as copy, wb.open(tmp_path / "original.db") as original:
        assert (copy.paused, original.paused) == (True, False)
        put(copy, "in", 1)
        assert "(paused): The model is paused. This model is a copy" in repr(
            copy["scale"].diagnose()
        )
        copy.resume()
        copy.settle(30)
        assert numbers(copy["out"]) == [2]
