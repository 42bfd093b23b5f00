import pytest

import workbench as wb


@pytest.fixture
def stored(address):
    """A model on each store in turn."""
    with wb.open(**address) as opened:
        yield opened
        opened.verify()


@pytest.fixture
def shop(stored):
    """Orders are split into items, priced against a list, and fail if they have no price."""
    m = stored
    m.lane("split", reads="orders", map="${input.data.items}", fan_out=True, writes="items")
    m.lane(
        "price",
        reads={"item": "items"},
        watches={"list": "prices"},
        map={"sku": "${item.data.sku}", "due": {"usd": "${item.data.n * list.data.each}"}},
        writes="priced",
        errors="unpriced",
    )
    m["prices"].put({"each": 3})
    m["orders"].put([{"items": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}]}, {"items": [{}]}])
    m.start()
    m.settle(30)
    return m
