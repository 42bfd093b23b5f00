"""The operations that building a net from JSON and reading its trail need, on both stores."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb


@pytest.fixture
def m(address):
    with wb.open(**address) as opened:
        yield opened
        opened.verify()


def call(m, operation, **arguments):
    return m.connection.call(operation, arguments)


def test_a_lane_from_json_is_the_one_that_the_notebook_would_make(model):
    keywords = {"reads": "a", "where": "n > 1", "map": {"n": "${input.data.n}"}, "writes": "b"}
    model.lane("same", **keywords, capacity=3)

    added = call(model, "lane.add", lane="same", **keywords, options={"capacity": 3}, start=True)

    assert (added["outcome"], added["running"], added["new_places"]) == ("unchanged", True, [])


def test_a_net_is_built_whole_or_not_at_all(model):
    good = [{"lane": "one", "reads": "a", "writes": "b"}, {"id": "two", "kind": "pass"}]
    with pytest.raises(wb.Invalid, match=r"item 3 of lanes.*Did you mean 'writes'"):
        call(model, "net.build", net="n", places=["c"], lanes=[*good, {"lane": "x", "wrtes": "a"}])
    assert call(model, "model.ids") == {"places": [], "lanes": [], "nets": []}

    call(model, "net.build", net="n", places=["c"], lanes=good)
    drawn = call(model, "model.overview", net="n")
    assert {part["id"] for part in drawn["places"] + drawn["lanes"]} == {
        "a",
        "b",
        "c",
        "one",
        "two",
    }


def test_building_needs_the_rights_of_each_step(model):
    designer = model.acting_as(wb.Principal("user:ana", {"design"}, reads=["a"]))
    for arguments in ({"places": ["z"]}, {"lanes": [{"lane": "x", "reads": "a", "start": True}]}):
        with pytest.raises(wb.Refused):
            call(designer, "net.build", net="n", **arguments)


_json = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.sampled_from(["", "a", "5s", "n > 1"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["a", "place", "where", "url", "argv"]), inner, max_size=2
        )
    ),
    max_leaves=4,
)
_KEYWORDS = "reads watches where batch map llm http command tool link writes routes errors emits "
_KEYWORDS += "fan_out capacity unique schedule timezone concurrency retry presets action kind env"


def test_any_json_gives_a_lane_or_a_clear_error(model):
    @settings(max_examples=300, deadline=None, derandomize=True, database=None)
    @given(st.dictionaries(st.sampled_from(_KEYWORDS.split()), _json, max_size=3))
    def check(options):
        try:
            added = call(model, "lane.add", lane="x", options={"reads": "in"} | options, force=True)
        except (wb.Invalid, wb.Refused) as error:
            assert "Traceback" not in str(error)
        else:
            assert model["x"].inscription["id"] == added["id"]

    check()


def test_a_schedule_is_set_changed_and_removed_and_nothing_else_changes(model):
    lane = model.lane("tick", watches="a", writes="b", schedule="1h", grace_ms=500).start()
    plain = {k: v for k, v in lane.inscription.items() if k not in ("schedule", "graceMs")}

    assert call(model, "lane.schedule", lane="tick", schedule="2h")["next_tick"]
    every = {"type": "interval", "intervalMs": 7_200_000, "graceMs": 500}
    assert lane.inscription == plain | {"schedule": every}
    assert call(model, "lane.schedule", lane="tick", schedule=None)["running"]
    assert lane.inscription == plain


def test_the_trail_follows_each_input_of_a_join_and_pages_without_gaps(m):
    partner = ("payments", "id == ${order.data.id}")
    m.lane("pair", reads={"order": "orders", "payment": partner}, writes="paid").start()
    m["orders"].put([{"id": n} for n in range(5)])
    payments = m["payments"].put([{"id": n} for n in range(5)])
    m.settle()

    fire, put = call(m, "history.trail", correlation_id=str(payments[2]))["events"]
    assert (fire["type"], put["type"]) == ("fire.succeeded", "token.added")
    assert {"place": "payments", "token": payments[2]} in fire["inputs"]
    for place, fires in [("orders", 5), ("payments", 5), ("paid", 5)]:
        found = call(m, "history.trail", place=place, types=["fire.succeeded"])["events"]
        assert len(found) == fires

    ids, cursor = [], None
    while not ids or cursor:
        page = call(m, "history.trail", limit=4, cursor=cursor)
        ids, cursor = ids + [event["id"] for event in page["events"]], page["next"]
    assert ids == m.events()["id"].tolist()[::-1]


def test_the_trail_says_when_it_shows_only_some_tokens_and_refuses_unknown_names(m):
    m.lane("gather", reads="a", batch=True, map={"n": "${len(input.data)}"}, writes="b")
    m["a"].put([{}] * 25)
    m["gather"].fire()

    [fire] = call(m, "history.trail", lane="gather", limit=1)["events"]
    assert (len(fire["inputs"]), fire["inputs_cut_from"]) == (10, 25)
    for wanted in ({"lane": "gathr"}, {"place": "c"}, {"correlation_id": "\0"}):
        with pytest.raises(wb.NotFound):
            call(m, "history.trail", **wanted)
