"""Dry run, preview, results and redo, and running a whole notebook again."""

import json

import pandas as pd
import pytest

import workbench as wb
from tests.contract.stage import data, in_a_new_process, mock, numbers, put, settle


def parity(prompt):
    """Only the better prompt gets an answer for odd numbers."""
    wording, n = prompt.split()
    return {"kind": "even" if int(n) % 2 == 0 else "odd" if wording == "better" else "other"}


def ask(model, wording="first", **options):
    options = {"reads": "in", "writes": "out"} | options
    return model.lane("ask", llm=wording + " ${input.data.n}", **options)


def kinds(place):
    return sorted((token["n"], token["kind"]) for token in data(place))


@pytest.fixture
def asked(model):
    put(model, "in", 1, 2, 3, 4)
    return mock(model, parity)


@pytest.fixture
def answered(model, asked):
    lane = ask(model).start()
    model.settle(30)
    asked.clear()
    return lane


def test_a_dry_run_shows_what_would_be_emitted_or_sent_and_changes_nothing(model, asked):
    double = model.lane("double", reads="in", map={"n": "${input.data.n * 2}"}, writes="out")
    lane, before = ask(model), len(model.events())
    assert double.dry_run().outputs == [{"place": "out", "data": {"n": 2}}]
    assert lane.dry_run().request["prompt"] == "first 1"
    assert (len(model.events()), asked) == (before, [])


def test_a_dry_run_says_why_a_fire_would_not_work(model, asked):
    assert "default(" in model.lane("pick", reads="in", map="${input.data.m}").dry_run().error
    empty = model.lane("move", reads="nothing").dry_run()
    assert (empty.binds, "holds 0" in repr(empty)) == (False, True)


def test_a_preview_consumes_nothing_and_projects_for_all_that_wait(model, asked):
    preview = ask(model).preview(2)
    assert preview[["n", "kind", "routed_to"]].values.tolist() == [
        [1, "other", "out"],
        [2, "even", "out"],
    ]
    assert "2 answers from mock:test. Projected for all 4 that wait" in repr(preview)
    assert (preview.projected_cost_usd, preview.projected_seconds > 0) == (0, True)
    assert (model["in"].count(), model["out"].count(), len(model.fires())) == (4, 0, 0)


def test_previewed_answers_are_bought_once_and_billed_once(model, asked):
    lane = ask(model)
    lane.preview(2)
    assert lane.preview(3).attrs["reused"] == 2
    lane.start()
    model.settle(30)
    assert len(asked) == model.usage().calls[0] == model["out"].count() == 4


def test_with_nothing_waiting_a_preview_tries_a_new_prompt_on_past_inputs(model, asked, answered):
    assert list(answered.preview(1).kind) == ["other"]
    assert asked == []
    assert list(ask(model, "better").preview(1).kind) == ["odd"]
    answered.redo("$.n == 1")
    model.settle(30)
    assert asked == ["better 1"]


def test_a_preview_of_a_function_shows_its_errors_and_parks_nothing(model, asked):
    model.pause()
    lane = model.lane("f", function=lambda token: {"m": 2 // (token["n"] - 1)}, reads="in")
    preview = lane.preview(2)
    assert ("ZeroDivisionError" in preview.error[0], preview.m[1]) == (True, 2)
    assert lane.parked().empty


def test_a_preview_leaves_what_is_parked_out_of_its_projection(model, asked):
    lane = model.lane("invert", reads="in", map={"n": "${1 / (input.data.n - 1)}"})
    assert lane.fire().status == "parked"
    assert lane.preview(1).attrs["waiting"] == 3


def test_results_has_a_row_for_each_input_in_order_with_its_status(model, asked):
    lane = ask(model, writes=None, routes={'kind == "even"': "out"})
    lane.fire()
    lane.fire()
    results = lane.results()
    assert list(results.n) == [1, 2, 3, 4]
    assert list(results.status) == ["parked", "done", "waiting", "waiting"]
    assert list(results.kind[:2]) == ["other", "even"]


def test_results_overwrites_no_field_and_redo_knows_its_columns(model):
    lane = model.lane("double", reads="in", map={"n": "${input.data.n * 2}"}, writes="out")
    model["in"].put([{"n": n, "status": "new"} for n in (1, 2)])
    lane.start()
    model.settle(30)
    row = lane.stop().results().iloc[0]
    assert (row["input_n"], row["n"], row["status"], row["_status"]) == (1, 2, "new", "done")
    assert lane.redo('$.input_n == 2 AND $._status == "done"', again=True).queued == 1
    assert numbers(model["out"]) == [2]


def test_results_pairs_a_batch_with_its_rows(model, asked):
    lane = model.lane("f", function=lambda rows: rows.assign(m=rows.n * 2), reads="in", batch=3)
    model.settle(30)
    assert lane.results()[["n", "m"]].values.tolist() == [[n, n * 2] for n in (1, 2, 3, 4)]


def test_redo_supersedes_the_matching_answers_and_no_others(model, asked, answered):
    redone = ask(model, "better").redo('$.kind == "other"')
    model.settle(30)
    assert (redone.queued, redone.withdrawn, sorted(asked)) == (2, 2, ["better 1", "better 3"])
    assert kinds(model["out"]) == [(1, "odd"), (2, "even"), (3, "odd"), (4, "even")]
    assert list(answered.results().lane_version) == [2, 1, 2, 1]
    assert list(model.lineage(model["out"].query()[-1]).event)[:2] == [
        "token.added",
        "token.restored",
    ]


def test_redo_reports_the_old_answers_that_were_consumed_or_edited(model, answered):
    model.lane("ship", reads=("out", "$.n == 1"), writes="shipped").fire()
    model["out"].update("$.n == 3", kind="checked")
    with pytest.warns(wb.WorkbenchWarning, match="2 .* consumed or edited"):
        redone = ask(model, "better").redo('$.kind == "other"')
    assert (redone.withdrawn, len(redone.consumed)) == (0, 2)
    assert (3, "checked") in kinds(model["out"])


def test_redo_does_not_pay_for_the_same_prompt_twice_unless_told_to(model, asked, answered):
    ask(model, "better").rollback()
    assert (answered.redo().current, asked) == (4, [])
    answered.redo("$.n == 1", again=True)
    model.settle(30)
    assert asked == ["first 1"]


def test_redo_runs_again_for_another_llm_but_not_for_one_that_has_answered(model, answered):
    mock(model, lambda prompt: {"kind": "new"}, name="successor")
    assert answered.redo("$.n <= 2").queued == 2
    model.settle(30)
    assert list(answered.results().kind) == ["new", "new", "other", "even"]
    mock(model, parity)
    assert answered.redo().queued == 0


def test_a_redone_input_is_queued_once_and_for_its_own_lane_only(model, answered):
    lane = ask(model, "better").stop()
    model.lane("rival", reads="in", writes="stolen").start()
    assert [lane.redo("$.n == 1").queued for _ in range(2)] == [1, 0]
    model.settle(30)
    assert (numbers(model["in"]), lane.results().status[0]) == ([1], "waiting")


def test_redo_runs_a_watcher_again(model, asked):
    options = {"reads": None, "watches": "in"}
    ask(model, **options).start()
    model.settle(30)
    ask(model, "better", **options).redo("$.n == 1")
    model.settle(30)
    assert kinds(model["out"]) == [(1, "odd"), (2, "even"), (3, "other"), (4, "even")]


def test_a_watcher_that_is_to_redo_an_input_shows_it_as_waiting(model, asked):
    options = {"reads": None, "watches": "in"}
    ask(model, **options).fire()
    ask(model, "better", **options).redo()
    assert set(model["ask"].results().status) == {"waiting"}


def test_a_parked_input_that_is_deleted_no_longer_shows_as_parked(model, asked):
    lane = model.lane("pick", reads="in", map="${input.data.m}").start()
    settle(model)
    model["in"].delete("$.n > 1")
    assert list(lane.results().status) == ["parked", "failed", "failed", "failed"]


def test_redo_takes_back_an_error_token(model, asked):
    lane = model.lane("pick", reads="in", map={"n": "${input.data.m}"}, errors="failed")
    lane.fire()
    model.lane("pick", reads="in", writes="out").redo('$.status == "failed"')
    assert (lane.fire().outputs[0]["data"], model["failed"].count()) == ({"n": 1}, 0)


FIRST_JOB = """
    import json
    calls = []

    def answer(request):
        calls.append(request.prompt)
        n = int(request.prompt.split()[-1])
        unsure = n % 3 == 0 and "carefully" not in request.prompt
        return {"category": "other" if unsure else "bug", "confidence": 0.5 if unsure else 0.9}

    m.use_llm(wb.MockLLM(answer))
    routes = {"confidence >= 0.8": "sorted", "otherwise": "review"}
    ask = "Give JSON {category, confidence} for: ${input.data.text}"
    triage = m.lane("triage", reads="inbox", llm=ask, routes=routes)
    m["inbox"].load("tickets.xlsx")
    assert len(triage.preview(20)) == 20
    triage.start()
    m.settle()
    repr(m)
    assert len(triage.results()) == 90
    if BETTER_PROMPT:
        triage = m.lane("triage", reads="inbox", llm="Think carefully. " + ask, routes=routes)
    triage.redo('$.category == "other"')

    @m.lane(reads="sorted", writes="done")
    def enrich(ticket):
        return {**ticket, "words": len(ticket["text"].split())}

    m.settle()
    places = dict(m.places()[["id", "count"]].values.tolist())
    print(json.dumps({"calls": len(calls), "events": m.verify()["events"], **places}))
"""


@pytest.mark.parametrize(("better", "calls", "done"), [(False, 90, 60), (True, 120, 90)])
def test_restart_and_run_all_makes_no_llm_call_and_adds_no_token(
    address, tmp_path, better, calls, done
):
    tickets = pd.DataFrame({"text": [f"ticket {n}" for n in range(90)]})
    tickets.to_excel(tmp_path / "tickets.xlsx", index=False)
    notebook = FIRST_JOB.replace("BETTER_PROMPT", str(better))
    first = json.loads(in_a_new_process(address, tmp_path, notebook).stdout)
    second = json.loads(in_a_new_process(address, tmp_path, notebook).stdout)
    assert (first["calls"], first["done"], first["review"]) == (calls, done, 90 - done)
    assert second == first | {"calls": 0}


def batch_results(model, function):
    put(model, "in", 3, 1, 2)
    routes = {"twice > 2": "large", "otherwise": "small"}
    lane = model.lane("batch", reads="in", batch=10, function=function, routes=routes)
    model.settle(30)
    return lane.results().astype(object).fillna("-")


def test_results_pair_a_sorted_batch_with_the_right_inputs(model):
    table = batch_results(model, lambda frame: frame.assign(twice=frame.n * 2).sort_values("n"))

    rows = table[["n", "twice", "routed_to"]].to_numpy().tolist()
    assert rows == [[3, 6, "large"], [1, 2, "small"], [2, 4, "large"]]


def test_results_give_no_answer_to_an_input_that_its_batch_filtered_out(model):
    table = batch_results(model, lambda frame: frame.assign(twice=frame.n * 2).query("n > 1"))

    rows = table[["n", "twice", "routed_to"]].to_numpy().tolist()
    assert rows == [[3, 6, "large"], [1, "-", "-"], [2, 4, "large"]]


def test_results_pair_in_order_when_a_batch_keeps_no_field(model):
    table = batch_results(model, lambda frame: pd.DataFrame({"twice": frame.n * 2}))

    assert table[["n", "twice"]].to_numpy().tolist() == [[3, 6], [1, 2], [2, 4]]


def test_redo_counts_every_input_of_a_batch(model):
    batch_results(model, lambda frame: frame.assign(twice=frame.n * 2))

    assert model["batch"].redo("n == 1", again=True).queued == 3


def test_results_show_a_list_answer_as_it_was_routed(model):
    put(model, "in", 1)
    mock(model, lambda prompt: [{"kind": "odd"}])
    lane = ask(model).start()
    model.settle(30)

    assert lane.results()["value"].tolist() == [data(model["out"])[0]["value"]]


def test_one_answer_that_changes_a_field_does_not_blank_it_for_the_others(model):
    put(model, "in", 1, 2)
    mock(model, lambda prompt: {"n": 10} if prompt.endswith("1") else {"kind": "even"})
    lane = ask(model).start()
    model.settle(30)

    assert lane.results()[["input_n", "n"]].to_numpy().tolist() == [[1, 10], [2, 2]]


def test_results_do_not_list_a_watchers_own_writes_as_waiting(model):
    put(model, "in", 1)
    lane = model.lane("grow", watches="in", map={"n": 2}, writes="in").start()
    model.settle(30)

    assert lane.results()["status"].tolist() == ["done"]


@pytest.mark.parametrize("leave", [lambda m: m["ask"].remove(), lambda m: ask(m, reads="other")])
def test_inputs_returned_by_redo_are_not_stranded_when_their_lane_leaves(model, answered, leave):
    answered.stop().redo(again=True)
    model.lane("heir", reads="in", writes="inherited").start()
    model.settle(30)
    assert model["inherited"].count() == 0

    leave(model)
    model.settle(30)

    assert numbers(model["inherited"]) == [1, 2, 3, 4]
