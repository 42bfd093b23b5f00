import pytest

import workbench as wb

pytestmark = pytest.mark.filterwarnings("ignore:Work is blocked")


def test_an_interrupt_in_an_async_function_fails_only_its_fire(model):
    @model.lane(reads="in", writes="out", retry=1)
    async def work(token):
        if token["stop"]:
            raise KeyboardInterrupt
        return token

    model["in"].put([{"stop": True}, {"stop": False}])
    model.settle(20)
    assert "KeyboardInterrupt" in work.parked()["error"][0]
    assert model["out"].count() == 1


def test_a_returned_infinity_is_not_stored_as_null(model):
    lane = model.lane("x", reads="in", writes="out", function=lambda _: {"n": float("inf")})
    model["in"].put({})
    model.settle(20)
    assert list(lane.parked()["cause"]) == ["bad_result"]


def test_a_decorator_that_was_given_an_id_says_how_to_name_its_lane(model):
    with pytest.raises(wb.Invalid, match=r"@m.lane\(name='named'"):
        model.lane("named", reads="in", writes="out")(lambda token: token)
    model["in"].put({"n": 1})
    model.lane(name="named", reads="in", writes="out")(lambda token: {"n": token["n"] + 1})
    model.settle(60)
    assert [token.data for token in model["out"].query()] == [{"n": 2}]
