"""Link lanes relate places, and never fire."""

import pytest

import workbench as wb
from tests.contract.stage import numbers, put


def link(model, source, target, relation, **spec):
    options = {"relation_spec": spec} if spec else {}
    return model.lane(f"{source}-{target}", reads=source, writes=target, link=relation, **options)


def test_a_link_moves_no_tokens(model):
    lane = link(model, "a", "b", "feeds")
    put(model, "a", 1)
    model.start()
    assert model.settle(30).blocked == {}
    for verb in (lane.fire, lane.preview):
        with pytest.raises(wb.Refused, match="never fires"):
            verb()
    assert (numbers(model["a"]), lane.dry_run().binds) == ([1], False)


def test_links_are_walked_by_relation_and_direction(model):
    link(model, "a", "b", "feeds")
    link(model, "a", "c", "owns")
    link(model, "b", "d", "feeds")
    assert set(model["a"].links().place) == {"b", "c"}
    assert list(model["a"].links("feeds", depth=2).place) == ["b", "d"]
    assert list(model["b"].links(direction="in").place) == ["a"]
    assert set(model["b"].links(direction="both").place) == {"a", "d"}
    assert model["d"].links().empty


def test_a_transitive_relation_is_followed_to_its_end_even_round_a_cycle(model):
    for source, target in ("ab", "bc", "ca"):
        link(model, source, target, "contains", transitive=True)
    link(model, "c", "d", "owns", transitive=True)
    assert model["a"].links()[["place", "depth"]].values.tolist() == [["b", 1], ["c", 2]]


def test_a_symmetric_relation_is_walked_both_ways(model):
    link(model, "a", "b", "peer", symmetric=True)
    assert list(model["b"].links().place) == ["a"]


def test_a_running_lane_that_becomes_a_link_can_still_be_stopped(model):
    lane = model.lane("a-b", reads="a", writes="b").start()
    link(model, "a", "b", "feeds")
    assert not lane.stop().running
