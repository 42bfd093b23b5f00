"""Lanes that run outside the runner compete for tokens as its own do."""

import pytest

from tests.contract.stage import data


@pytest.fixture
def rival(each_stage):
    """A pass lane, which consumes in the very transaction that puts."""
    lane = each_stage.model.lane(
        f"rival-{each_stage.id}", reads=each_stage.inbox, writes=each_stage.side
    )
    yield lane.start()
    lane.remove()


def put_one_by_one(stage, count):
    for n in range(count):
        stage.inbox.put({"n": n})
        stage.model.settle(90)


def numbers(place):
    return sorted(token["n"] for token in data(place))


def test_a_watching_command_sees_a_token_that_another_lane_consumes_at_once(each_stage, rival):
    stage = each_stage
    stage.model.lane(stage.id, watches=stage.inbox, command=["true"], writes=stage.out).start()
    put_one_by_one(stage, 3)
    assert numbers(stage.out) == numbers(stage.side) == [0, 1, 2]


def test_a_command_lane_takes_turns_with_a_runners_lane(each_stage, rival):
    each_stage.lane(["true"]).start()
    put_one_by_one(each_stage, 4)
    assert sorted([numbers(each_stage.out), numbers(each_stage.side)]) == [[0, 2], [1, 3]]


def test_a_command_lane_of_higher_priority_gets_all_that_it_has_room_for(each_stage, rival):
    each_stage.lane(["true"], priority=1, concurrency=3).start()
    each_stage.inbox.put([{"n": n} for n in range(5)])
    each_stage.model.settle(90)
    assert (numbers(each_stage.out), numbers(each_stage.side)) == ([0, 1, 2], [3, 4])


def test_no_token_is_kept_for_an_executor_that_is_not_connected(each_stage, rival):
    each_stage.lane(["true"], priority=1, executor="absent").start()
    put_one_by_one(each_stage, 2)
    assert numbers(each_stage.side) == [0, 1]
