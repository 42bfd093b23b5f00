import threading

import pytest

import workbench as wb

pytestmark = pytest.mark.filterwarnings("ignore::workbench.errors.WorkbenchWarning")

DIVIDE = {"n": "${12 / input.data.n}"}


def inscription(emit, template="${input.data}", **fields):
    targets = [rule["to"] for rule in emit or () if rule["to"]]
    return {
        "id": "lane",
        "kind": "map",
        "presets": {"input": {"placeId": "in"}},
        "postsets": {name: {"placeId": name} for name in targets},
        "action": {"type": "map", "template": template},
        "emit": emit,
    } | fields


def outcome(model, document, *tokens):
    """What each place that is not empty holds, once the lane has run on these tokens."""
    model.deploy(document).start()
    model["in"].put(tokens)
    model.settle()
    places = ["in", *(postset["placeId"] for postset in document["postsets"].values())]
    return {name: data for name in places if (data := [t.data for t in model[name].query()])}


def numbers(*values):
    return [{"n": n} for n in values]


def test_every_rule_whose_when_holds_emits(model):
    emit = [
        {"to": "all", "when": "success"},
        {"to": "big", "when": "n > 1"},
        {"to": "odd", "when": "n % 2 == 1"},
    ]
    assert outcome(model, inscription(emit), *numbers(0, 2, 3)) == {
        "all": numbers(0, 2, 3),
        "big": numbers(2, 3),
        "odd": numbers(3),
    }


def test_a_final_failure_meets_only_the_error_rule(model):
    emit = [
        {"to": "ok", "when": "success"},
        {"to": "anything", "when": "n != 1"},
        {"to": "rest", "when": "otherwise"},
        {"to": "failed", "when": "error"},
    ]
    held = outcome(model, inscription(emit, DIVIDE), {"n": 0})

    [error] = held.pop("failed")
    assert (error["cause"], error["inputs"]) == ("division_by_zero", {"input": {"n": 0}})
    assert held == {}


def test_otherwise_holds_on_a_success_that_matched_no_condition(model):
    emit = [
        {"to": "rest", "when": "otherwise"},
        {"to": "all", "when": "success"},
        {"to": "big", "when": "n > 1"},
    ]
    held = outcome(model, inscription(emit), *numbers(1, 2))

    assert held == {"rest": numbers(1), "all": numbers(1, 2), "big": numbers(2)}


def test_merge_lays_the_result_over_that_inputs_fields(model):
    emit = [{"to": "merged", "merge": "input"}, {"to": "bare"}]

    assert outcome(model, inscription(emit, DIVIDE), {"n": 4, "id": "a"}) == {
        "merged": [{"n": 3, "id": "a"}],
        "bare": [{"n": 3}],
    }


def test_from_picks_the_result_a_field_an_input_or_a_template(model):
    sources = {
        "whole": "@response",
        "json": "@response.json",
        "field": "@response.inner",
        "scalar": "@response.inner.n",
        "input": "@input.data",
        "built": {"sum": "${response.inner.n + input.data.n}"},
    }
    emit = [{"to": name, "from": source} for name, source in sources.items()]

    assert outcome(model, inscription(emit, {"inner": DIVIDE}), {"n": 4}) == {
        "whole": [{"inner": {"n": 3}}],
        "json": [{"inner": {"n": 3}}],
        "field": [{"n": 3}],
        "scalar": [{"value": 3}],
        "input": [{"n": 4}],
        "built": [{"sum": 7}],
    }


def test_fan_out_routes_each_element_by_itself(model):
    each = {"from": "@response.items", "fanOut": True}
    emit = [each | {"to": "big", "when": "n > 1"}, each | {"to": "rest"}]
    held = outcome(model, inscription(emit), {"items": numbers(1, 2, 0, 3)})

    assert held == {"big": numbers(2, 3), "rest": numbers(1, 0)}


def test_a_rule_without_when_is_otherwise_beside_conditions(model):
    emit = [{"to": "sure", "when": "n >= 0.8"}, {"to": "review"}]
    held = outcome(model, inscription(emit), *numbers(0.9, 0.5))

    assert held == {"sure": numbers(0.9), "review": numbers(0.5)}


def test_a_rule_without_when_is_success_where_there_are_no_conditions(model):
    emit = [{"to": "one", "when": "success"}, {"to": "two"}, {"to": "failed", "when": "error"}]

    assert outcome(model, inscription(emit), {"n": 1}) == {"one": numbers(1), "two": numbers(1)}


def test_that_mix_is_refused_beside_a_host_field_naming_both_spellings(model):
    presets = {"input": {"placeId": "in", "host": "model@node:8080"}}
    emit = [{"to": "sure", "when": "n >= 0.8"}, {"to": "review"}]

    with pytest.raises(wb.Invalid, match=r'"when": "success" or "when": "otherwise"'):
        model.deploy(inscription(emit, presets=presets))
    emit[1]["when"] = "otherwise"
    assert outcome(model, inscription(emit, presets=presets), {"n": 0}) == {"review": numbers(0)}


def test_with_no_emit_and_one_postset_the_result_goes_there(model):
    postsets = {"only": {"placeId": "out"}}
    assert outcome(model, inscription(None, postsets=postsets), {"n": 1}) == {"out": numbers(1)}

    with pytest.raises(wb.Invalid, match="2 postsets and no 'emit'"):
        model.deploy(inscription(None, postsets=postsets | {"more": {"placeId": "more"}}))


SILENT = {
    "None": inscription([{"to": "out"}], "${input.data.nothing}"),
    "an empty fan-out": inscription([{"to": "out", "from": "@response.items", "fanOut": True}]),
    "no rules": inscription([], postsets={"out": {"placeId": "out"}}),
    "no postset": inscription(None),
    "a rule to nowhere": inscription([{"to": None}]),
}


@pytest.mark.parametrize("case", SILENT)
def test_a_fire_can_consume_and_emit_nothing(model, case):
    assert outcome(model, SILENT[case], {"nothing": None, "items": []}) == {}
    assert list(model.fires()["status"]) == ["succeeded"]


def test_a_condition_filters_a_fan_out_and_a_result_that_matches_no_rule_is_parked(model):
    emit = [{"to": "big", "from": "@response.items", "fanOut": True, "when": "n > 1"}]
    some, none = {"items": numbers(1, 2)}, {"items": numbers(1)}

    assert outcome(model, inscription(emit), some, none) == {"big": numbers(2), "in": [none]}
    assert list(model["lane"].parked()["cause"]) == ["no_route"]


def test_a_fire_whose_last_output_cannot_be_made_consumes_and_emits_nothing(model):
    emit = [{"to": "one"}, {"to": "two", "from": DIVIDE}]

    assert outcome(model, inscription(emit), {"n": 0}) == {"in": numbers(0)}


def test_no_reader_ever_sees_a_token_consumed_but_not_yet_emitted(model):
    model.add_place("ring").put(numbers(*[0] * 5))
    seen, done = set(), threading.Event()

    def look():
        while not seen or not done.is_set():
            seen.add(len(model["ring"].query()))

    reader = threading.Thread(target=look)
    reader.start()
    try:
        step = {"function": lambda token: {"n": token["n"] + 1}, "concurrency": 3}
        model.lane("step", reads=("ring", "$.n < 20"), writes="ring", **step)
        model.settle()
    finally:
        done.set()
        reader.join()

    assert seen == {5}
    assert len(model.fires()) == 100


def test_a_lone_placeholder_keeps_its_type_and_expressions_compute(model):
    template = {
        "list": "${input.data.list}",
        "text": "n is ${input.data.n}",
        "sum": "${input.data.n * 2 + len(input.data.list)}",
        "big": "${input.data.n > 1}",
        "code": "${upper(match(input.data.s, 'id-(\\w+)'))}",
        "version": "${input._meta.version}",
    }
    token = {"n": 2, "list": [1, None], "s": "see id-x7"}

    assert outcome(model, inscription([{"to": "out"}], template), token)["out"] == [
        {"list": [1, None], "text": "n is 2", "sum": 6, "big": True, "code": "X7", "version": 1}
    ]


MISTAKES = {
    "alias": (inscription([], "${inptu.data.n}"), "input"),
    "alias in from": (inscription([{"to": "out", "from": "@inptu.data"}]), "@input"),
    "alias in merge": (inscription([{"to": "out", "merge": "inptu"}]), "input"),
    "function": (inscription([], "${uper(input.data.n)}"), "upper"),
    "postset": (inscription([{"to": "uot"}], postsets={"out": {"placeId": "out"}}), "out"),
    "field": (inscription([], concurency=2), "concurrency"),
    "preset field": (inscription([], presets={"input": {"placeID": "in"}}), "placeId"),
    "rule field": (inscription([{"to": "out", "fanout": True}]), "fanOut"),
    "action field": (inscription([], action={"templat": {}}), "template"),
    "kind": (inscription([], kind="mpa", action={}), "map"),
    "when": (inscription([{"to": "out", "when": "sucess"}]), "success"),
}


def test_an_unknown_name_is_refused_at_deploy_with_the_nearest_valid_one(model):
    for document, nearest in MISTAKES.values():
        with pytest.raises(wb.Invalid, match=f"Did you mean '?{nearest}"):
            model.deploy(document)
    assert "lane" not in model
    assert "in" not in model


@pytest.mark.parametrize(
    ("options", "meant"),
    [
        ({"map": {"a": ["${upper(input.text)}"]}}, "input.data.text"),
        ({"map": {"a": "${input.meta.id}"}}, "input._meta.id"),
        ({"map": {"a": "${input[0].n}"}, "batch": 2}, "input[0].data.n"),
        ({"llm": "Sort: ${input.text}"}, "input.data.text"),
        ({"http": "${input.url}"}, "input.data.url"),
        ({"command": ["echo", "${input.name}"]}, "input.data.name"),
        ({"routes": {"n > ${input.n}": "more"}}, "input.data.n"),
        ({"reads": {"a": "in", "b": ("other", "$.id == ${a.id}")}}, "a.data.id"),
    ],
)
def test_a_path_that_skips_data_is_refused_at_deploy(model, options, meant):
    with pytest.raises(wb.Invalid, match="no token has") as refusal:
        model.lane("lane", **{"reads": "in", "writes": "out"} | options)
    assert f"Did you mean {meant}?" in str(refusal.value)


def test_text_that_only_looks_like_such_a_path_is_accepted(model):
    model.lane("escaped", reads="in", map={"a": r"\${input.text}"})
    model.lane("lenient", reads="in", map={"a": "${input.text}"}, missing="empty")

    @model.lane(reads="in")
    def source(token):
        return {"template": "${input.text}"}

    assert len(model.lanes()) == 3


def test_a_missing_path_fails_the_fire_and_suggests_default(model):
    document = inscription([{"to": "out"}], {"a": "${input.data.nope}"})

    assert outcome(model, document, {"n": 1}) == {"in": numbers(1)}
    assert "default(" in model["lane"].parked()["error"][0]


def test_missing_empty_gives_empty_text(model):
    template = {"a": "${input.data.nope}", "b": "<${input.data.nope}>"}
    document = inscription([{"to": "out"}], template, missing="empty")

    assert outcome(model, document, {"n": 1}) == {"out": [{"a": "", "b": "<>"}]}


def test_in_a_condition_missing_is_null(model):
    emit = [{"to": "without", "when": "a.b == null"}, {"to": "with"}]
    held = outcome(model, inscription(emit), {}, {"a": {"b": 0}})

    assert held == {"without": [{}], "with": [{"a": {"b": 0}}]}
