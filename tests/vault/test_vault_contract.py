"""What every vault promises."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.vault.conftest import eventually
from workbench.errors import Invalid

SECRET = "sk-planted-9f8e7d6c5b4a"


@pytest.fixture
def vault(open_vault):
    return open_vault()


def test_credentials_belong_to_one_lane_of_one_model(vault, open_vault):
    vault.set("shop", "order", {"TOKEN": SECRET})

    assert open_vault().get("shop", "order") == {"TOKEN": SECRET}
    assert vault.get("shop", "refund") == {}
    assert vault.get("other", "order") == {}


def test_any_changes_under_any_names_read_back_as_a_dict_would(vault):
    names = ["a", "a/b", "b", "a%2Fb", "../x", " é?#", ""]
    values = [None, "one", "thrée\n", '{"a": 1}', "007", " padded "]
    chance, expected = random.Random(4), {}
    for _ in range(40):
        owner = chance.choice(names[:2]), chance.choice(names)
        if chance.random() < 0.15:
            vault.forget(*owner)
            expected[owner] = {}
            continue
        changes = {name: chance.choice(values) for name in chance.sample(names, 3)}
        vault.set(*owner, changes)
        expected[owner] = expected.get(owner, {}) | changes

    for owner, secrets in expected.items():
        assert vault.get(*owner) == {name: value for name, value in secrets.items() if value}


def test_the_last_credential_can_be_removed_and_another_set(vault):
    vault.set("m", "lane", {"A": "one"})
    vault.forget("m", "lane")
    assert vault.get("m", "lane") == {}

    vault.set("m", "lane", {"B": "two"})
    assert vault.get("m", "lane") == {"B": "two"}


def test_a_reader_sees_every_change_however_quickly_it_follows_the_last(vault, open_vault):
    reader = open_vault()
    for number in range(10, 25):
        vault.set("m", "lane", {"A": "other"})
        vault.set("m", "lane", {"A": f"key{number}"})
        assert reader.get("m", "lane") == {"A": f"key{number}"}


def test_writers_at_once_lose_nothing(vault, open_vault):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: open_vault().set("m", "lane", {f"N{n}": "value"}), range(20)))

    assert len(vault.get("m", "lane")) == 20


def test_a_watch_has_its_own_vaults_changes_at_once_and_those_of_others_soon(vault, open_vault):
    vault.set("m", "lane", {"A": "first"})
    with closing(vault.watch("m")) as watch:
        assert watch.get("lane") == {"A": "first"}
        vault.set("m", "lane", {"A": "second"})
        assert watch.get("lane") == {"A": "second"}

        open_vault().forget("m", "lane")
        eventually(lambda: watch.get("lane") == {})


def test_no_repr_shows_a_secret(vault):
    vault.set("m", "lane", {"TOKEN": SECRET})
    secrets = vault.get("m", "lane")
    shown = f"{vault!r} {secrets!r} {secrets.values()!r} {vault.check()}"

    assert "TOKEN" in shown
    assert SECRET not in shown


@pytest.mark.parametrize("value", ["", " \n", 31337, SECRET.encode()])
def test_a_credential_that_is_not_text_is_refused_without_being_shown(vault, value):
    with pytest.raises(Invalid, match="'TOKEN'") as refusal:
        vault.set("m", "lane", {"GOOD": "fine", "TOKEN": value})

    assert "31337" not in str(refusal.value)
    assert SECRET not in str(refusal.value)
    assert vault.get("m", "lane") == {}
