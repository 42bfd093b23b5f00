"""Data stays data, events name their actor, and a principal sees only its own places."""

import pytest

import workbench as wb
from tests.contract.stage import data, mock, numbers, put, settle
from workbench.operations import OPERATIONS

EVERYTHING_BUT_ADMIN = {"read", "write", "control", "design", "work"}


def test_an_expression_inside_a_token_is_never_evaluated(model):
    text = "${input.data.secret} ${1 + 1}"
    asked = mock(model, lambda prompt: {"echo": prompt})
    model.lane("copy", reads="in", map={"text": "<${input.data.text}>"}, writes="mid")
    model.lane("ask", reads="mid", llm="${input.data.text}", writes="out")
    model["in"].put({"text": text, "secret": "s"})
    model.start()
    model.settle(30)
    assert asked == [data(model["out"])[0]["echo"]] == [f"<{text}>"]


def test_a_value_in_a_join_is_never_query_text(model):
    reads = {"ask": "asks", "row": ("rows", "$.n == ${ask.data.n}")}
    model.lane("find", reads=reads, writes="out").start()
    put(model, "rows", "a")
    put(model, "asks", '"x" OR true')
    model.settle(30)
    assert model["out"].count() == 0


def test_every_event_names_its_actor_from_authentication_and_never_from_input(model):
    lane = model.lane("move", reads="in", writes="out")
    clerk = model.acting_as(wb.Principal("user:clerk", {"write", "read", "control"}))
    clerk["in"].put([{"actor": "user:boss", "_meta": {"author": "user:boss"}}] * 2)
    with pytest.raises(wb.Invalid, match="actor"):
        clerk.connection.call("place.put", {"place": "in", "items": [{}], "actor": "user:boss"})
    clerk["move"].fire()
    lane.start()
    model.settle(30)
    events = model.events()
    assert events.actor.notna().all()
    assert set(events[events.type == "token.added"].actor) == {"user:clerk"}
    assert list(model.fires().actor) == ["user:clerk", "lane:move"]


def test_an_operation_is_refused_without_its_right(model):
    nobody = model.acting_as(wb.Principal("user:nobody", rights=()))
    for name in OPERATIONS.keys() - {"batch"}:
        with pytest.raises(wb.Refused, match="lacks the"):
            nobody.connection.call(name)
    with pytest.raises(wb.Refused, match="'read' right"):
        nobody.connection.follow()


def test_a_principal_is_checked_when_it_is_made():
    with pytest.raises(wb.Invalid, match="Did you mean 'write'"):
        wb.Principal("user:a", {"writ"})
    with pytest.raises(wb.Invalid, match="cannot name a principal"):
        wb.Principal("lane:triage")
    assert not wb.Principal("user:a", reads="inbox").sees("box")


@pytest.fixture
def guest(model):
    """Sees 'in' and 'out'. Everything that it must not learn has "hush" in it."""
    model.lane("move", reads="hush-in", watches="in", map={"hush": "${input.data.gone}"})
    model.lane("hush-lane", reads="hush-mid", map={"n": 7}, writes="out", schedule="9d").start()
    model.lane("hush-link", reads="in", writes="hush-in", link="hush")
    model.net("hush-net", ["hush-in"])
    model.net("mixed", ["hush-lane", "move", "in"])
    put(model, "in", 1)
    put(model, "hush-in", "hush-value")
    put(model, "hush-mid", "hush-value")
    model["move"].fire()
    model.lane("move", watches="in", reads=None, writes="out").fire()
    model.lane("move", reads="in", writes="out").fire()
    put(model, "in", 2)
    model.pause("hush")
    model.resume()
    return model.acting_as(wb.Principal("user:guest", EVERYTHING_BUT_ADMIN, reads=["in", "out"]))


def told(call):
    try:
        return repr(call())
    except wb.WorkbenchError as error:
        return f"{error} {error.facts}"


def test_no_read_operation_shows_a_hidden_place_or_what_touched_it(model, guest):
    visible = model["out"].query()[0].id
    given = {"place": "in", "lane": "move", "id": "in", "token": visible, "net": "mixed"}
    reads = [step for step in OPERATIONS.values() if step.right == "read"]
    answers = {}
    for step in reads:
        fields = step.arguments.model_fields
        every = {name: value for name, value in given.items() if name in fields}
        required = {name: value for name, value in every.items() if fields[name].is_required()}
        answers[step.name] = "".join(
            told(lambda: guest.connection.call(step.name, arguments))  # noqa: B023
            for arguments in (every, required)
        )
    assert "move" in answers["model.overview"]
    assert {name: answer for name, answer in answers.items() if "hush" in answer} == {}


def test_no_error_hints_at_a_hidden_name(model, guest):
    stray = model.acting_as(wb.Principal("user:stray", EVERYTHING_BUT_ADMIN, reads=["hus-in"]))
    mistakes = [
        lambda: guest["hus-in"],
        lambda: guest["hus-lane"],
        lambda: guest.connection.call("lane.diagnose", {"lane": "hus-lane"}),
        lambda: guest.connection.call("model.overview", {"net": "hus-net"}),
        lambda: guest.net("mine", ["hus-in"]),
        lambda: guest["move"].rollback(1),
        lambda: stray.connection.call("place.count", {"place": "hus-in"}),
        lambda: stray.connection.call("place.put", {"place": "hus-in", "items": [{}]}),
    ]
    for mistake in mistakes:
        with pytest.raises(wb.WorkbenchError) as raised:
            mistake()
        assert "hush" not in str(raised.value)


def test_a_hidden_place_lane_or_token_is_answered_like_a_missing_one(model, guest):
    token = model["hush-mid"].query()[0].id
    for ask, hidden, missing in [
        (guest.__getitem__, "hush-in", "husk-in"),
        (lambda name: guest.net("mine", [name]), "hush-lane", "husk-lane"),
        (lambda name: guest.events(place=name), "hush-in", "husk-in"),
        (guest.lineage, token, 99_999),
    ]:
        with pytest.raises(wb.WorkbenchError) as raised:
            ask(hidden)
        with pytest.raises(raised.type) as expected:
            ask(missing)
        assert str(raised.value).replace(str(hidden), str(missing)) == str(expected.value)


def test_the_errors_of_a_version_that_read_a_hidden_place_stay_hidden(model, guest):
    reads = {"open": "in", "closed": "hush-in"}
    model.lane("join", reads=reads, map={"n": "${closed.data.hush}"}).fire()
    model.lane("join", reads="in")
    assert "hush" not in repr(guest.connection.call("history.events"))


def test_lineage_stops_at_a_hidden_place(model, guest):
    [output] = model["hush-lane"].fire().outputs
    assert list(guest.lineage(output["id"]).place) == ["out"]


def test_follow_gives_only_the_events_of_visible_places(model, guest):
    cursor = guest.connection.follow()["cursor"]
    put(model, "hush-in", 1)
    hidden = guest.connection.follow(cursor, timeout=0.01)
    put(model, "in", 1)
    [event] = guest.connection.follow(hidden["cursor"], timeout=30)["events"]
    assert (hidden["events"], event["type"], event["place"]) == ([], "token.added", "in")


def test_a_principal_changes_only_places_that_it_may_read_unless_told_otherwise(model, guest):
    with pytest.raises(wb.Refused, match="may not write"):
        guest.connection.call("place.put", {"place": "hush-in", "items": [{}]})
    box = model.acting_as(wb.Principal("user:box", {"write"}, reads=(), writes=["in"])).connection
    box.call("place.put", {"place": "in", "items": [{"n": 3}]})
    with pytest.raises(wb.Refused, match="may not read"):
        box.call("place.delete", {"place": "in", "arcql": "$.n == 3"})
    assert numbers(model["in"]) == [2, 3]


def test_a_lane_gives_no_way_to_places_that_its_designer_lacks(model, guest):
    for options in ({"reads": "hush-in", "writes": "out"}, {"reads": "in", "writes": "hush-in"}):
        with pytest.raises(wb.Refused, match="may not"):
            guest.lane("mine", **options)
    with pytest.raises(wb.Refused, match="is taken"):
        guest.lane("hush-lane", reads="in", writes="out")
    viewer = wb.Principal("user:viewer", {"read", "control"}, writes=["in"])
    with pytest.raises(wb.Refused, match="may not write to 'out'"):
        model.acting_as(viewer)["move"].fire()
    assert "mine" not in model


def test_a_mock_has_no_cap_until_one_is_set(model):
    asked = mock(model, lambda prompt: "word " * 40)
    model.set_budget(usd_per_day=0)
    lane = model.lane("ask", reads="in", llm="?", max_tokens=100, writes="out").start()
    put(model, "in", 1)
    model.settle(30)
    model.set_budget(tokens_per_day=300)
    put(model, "in", *range(20))
    settle(model)
    capped = model.fires().iloc[1:]
    assert 0 < (capped.input_tokens + capped.output_tokens).sum() <= 300
    assert (lane.diagnose().reason, len(asked)) == ("budget", model["out"].count())


def test_a_call_reserves_its_worst_case_first_and_so_does_a_preview(model):
    asked = mock(model, lambda prompt: "short")
    model.set_budget(tokens_per_day=500)
    put(model, "in", 1)
    with pytest.raises(wb.Refused, match="budget"):
        model.lane("ask", reads="in", llm="?", max_tokens=1000).preview()
    assert asked == []
    assert len(model.lane("ask", reads="in", llm="?", max_tokens=100).preview()) == 1


def test_a_budget_for_one_fire_fails_that_fire(model):
    mock(model, lambda prompt: "fine")
    model.set_budget(tokens_per_fire=200)
    lane = model.lane("ask", reads="in", llm="${input.data.n}", max_tokens=50, writes="out").start()
    put(model, "in", "long " * 500, "short")
    settle(model)
    assert (list(lane.parked().cause), numbers(model["out"])) == (["fire_budget"], ["short"])


@pytest.mark.parametrize("limits", [{"usd_a_day": 1}, {"usd_per_day": -1}, {"usd_per_day": "ten"}])
def test_a_bad_budget_is_refused(model, limits):
    with pytest.raises(wb.Invalid, match="usd_per_day"):
        model.set_budget(**limits)
