import math
import random
from collections import Counter

import pytest

import workbench as wb

TEXTS = [
    ("Refunds over 100 need a manager's approval", ["refund", "MANAGER", "approvals"]),
    ("The café in Zürich closes at six", ["cafe", "ZURICH", "Zu\u0308rich"]),
    ("Die Straße ist gesperrt", ["strasse"]),
    ("İstanbul'daki toplantı", ["istanbul", "TOPLANTI"]),  # noqa: RUF001
    ("Срок договора истекает в марте", ["договор", "ДОГОВОРЫ"]),
    ("東京の会議は金曜日です", ["会議", "東京はいつ", "金"]),
    ("客户要求退款", ["退款"]),
    ("서울에서 회의가 있습니다", ["서울", "회의"]),
    ("ประชุมวันศุกร์ที่กรุงเทพ", ["กรุงเทพ"]),
    ("बैठक शुक्रवार को है", ["शुक्रवार"]),
    ("الْمَدْرَسَة مغلقة اليوم", ["مدرسة"]),
    ("Order SKU-4471 failed in load_orders 🔥", ["4471", "sku 4471", "load", "🔥"]),
]


def ids(frame):
    return frame["id"].tolist()


def test_recall_finds_words_in_any_language_after_a_restart(address):
    with wb.open(**address) as m:
        written = [m.memory().remember(text) for text, _ in TEXTS]
    with wb.open(**address) as m:
        memory = m.memory()
        for one, (_, queries) in zip(written, TEXTS, strict=True):
            for query in queries:
                assert ids(memory.recall(query)) == [one], query
        for text in [
            '"',
            "*",
            "%",
            "${x}",
            "'; DROP TABLE tokens; --",
            "NEAR(",
            "\0",
            "4472",
            ">1",
        ]:
            assert memory.recall(text).empty, text
        assert ids(memory.recall('NOT "refunds" -refunds')) == written[:1]
        assert ids(memory.recall(limit=2)) == written[:-3:-1]
        m.verify()


def bm25(texts, query):
    bags = {one: Counter(text.split()) for one, text in texts.items()}
    usual, scores = sum(bag.total() for bag in bags.values()) / len(bags), Counter()
    for word in set(query.split()):
        holders = [one for one, bag in bags.items() if word in bag]
        rarity = math.log(1 + (len(bags) - len(holders) + 0.5) / (len(holders) + 0.5))
        for one in holders:
            often, length = bags[one][word], bags[one].total()
            scores[one] += rarity * often * 2.2 / (often + 1.2 * (0.25 + 0.75 * length / usual))
    return dict(scores)


def test_recall_ranks_by_bm25_whatever_changes_the_place(address):
    chance, texts = random.Random(5), {}

    def words(most):
        return " ".join(f"w{chance.randrange(12)}" for _ in range(chance.randint(1, most)))

    with wb.open(**address) as m:
        place, memory = m.add_place("notes"), m.memory("notes")
        drain = m.lane("drain", reads="notes")
        for _ in range(60):
            match chance.randrange(5) if len(texts) > 3 else 0:
                case 0 | 1:
                    new = [words(8) for _ in range(chance.randint(1, 3))]
                    texts |= zip(place.put([{"text": text} for text in new]), new, strict=True)
                case 2:
                    one = chance.choice(list(texts))
                    texts[one] = words(8)
                    assert memory.remember(texts[one], replaces=one) == one
                case 3:
                    memory.forget(one := chance.choice(list(texts)))
                    del texts[one]
                case 4:
                    drain.fire()
                    del texts[min(texts)]
            if chance.random() < 0.5:
                found = memory.recall(query := words(3), limit=1000)
                scores = dict(zip(found["id"], found["score"], strict=True))
                assert scores == pytest.approx(bm25(texts, query), abs=1e-3)
                assert found["score"].is_monotonic_decreasing
                assert ids(memory.recall(query, limit=2)) == ids(found)[:2]


def test_the_exact_word_ranks_above_its_other_forms(model):
    memory = model.memory()
    exact, other = memory.remember("travel policy"), memory.remember("travel policies")
    assert ids(memory.recall("policy")) == [exact, other]


def test_a_text_is_kept_once_and_gathers_tags(model):
    memory = model.memory()
    one = memory.remember("Dana prefers email", tags="people")
    memory.remember("Email is down")
    before = len(model.events())
    assert memory.remember("Dana prefers email ", tags=["people"]) == one
    assert len(model.events()) == before
    memory.remember("Dana prefers email", tags="Contact")
    assert memory.recall("email", tags=["contact", "people"])["tags"].tolist() == [
        ["people", "Contact"]
    ]
    memory.forget(one)
    assert memory.remember("Dana prefers email") != one


def test_links_are_followed_both_ways_and_round_cycles(model):
    memory = model.memory()
    outage = memory.remember("The outage")
    disk = memory.remember("The disk filled", links={"to": outage, "relation": "caused"})
    logs = memory.remember("Logs were not rotated", links=memory.recall("disk")["id"])
    lesson = memory.remember("Rotate logs", links=logs)
    memory.remember("The outage", links=[lesson])
    near = memory.follow(outage)[["id", "relation", "direction"]]
    assert near.values.tolist() == [[lesson, "related", "out"], [disk, "caused", "in"]]
    assert memory.follow(outage, 9)["depth"].tolist() == [1, 1, 2]
    assert ids(memory.follow(outage, 9, relation="caused")) == [disk]
    with pytest.warns(wb.WorkbenchWarning, match="nearest 1"):
        memory.follow(outage, limit=1)
    memory.forget([disk, lesson])
    assert memory.follow(outage).empty
    with pytest.raises(wb.NotFound, match=f"no memory {disk}"):
        memory.remember("More", links=disk)


def test_any_tokens_can_be_searched_and_history_covers_them(model, tmp_path):
    odd = {"id": 7, "body": {"lines": ["needle", "x " * 40_000]}, "links": "none", "tags": [None]}
    model.add_place("files").put(odd)
    assert model.memory("files").recall("needle")["id"].tolist() == [7]
    kept, lost = model.memory().remember("keep me"), model.memory().remember("lose me")
    model.memory().recall("me")
    model.memory().forget(lost)
    model.prune(model.events()["at"].max().timestamp() + 1)
    assert ids(model.memory().recall("me")) == [kept]
    with wb.open(model.backup(tmp_path / "copy.db")) as copy:
        assert ids(copy.memory().recall("me")) == [kept]


def test_a_caller_reaches_only_the_memory_that_it_may_use(model):
    secret = model.memory().remember("the shared secret")
    model.add_place("mine")
    guest = model.acting_as(wb.Principal("client:guest", ["read", "write"], ["mine"]))
    own, shared = guest.memory("mine"), guest.memory()
    for use in (shared.recall, lambda: shared.remember("x"), lambda: shared.follow(secret)):
        with pytest.raises(wb.Refused, match="may not"):
            use()
    for use in (own.follow, own.forget, lambda one: own.remember("x", replaces=one)):
        with pytest.raises(wb.NotFound):
            use(secret)
    model["mine"].put({"text": "a pointer", "links": [secret]})
    assert own.follow(own.recall("pointer")["id"][0]).empty


def test_bad_input_is_named(model):
    memory = model.memory()
    assert memory.recall("anything").empty
    with pytest.raises(wb.Invalid, match="no text"):
        memory.remember("  ")
    with pytest.raises(wb.Invalid, match="4000"):
        memory.recall("x " * 3000)
    with pytest.raises(wb.NotFound, match="no place 'typo'"):
        model.memory("typo").remember("x")
