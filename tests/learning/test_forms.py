import re
from random import Random

import pytest

from tests.learning.worlds import learned_from, tickets
from workbench.language import compile_condition
from workbench.learning import FreePath

QUEUES = {"de": "europe", "fr": "europe", "us": "americas", "br": "americas", "jp": "asia"}


def test_copied_and_constant_fields_make_a_template():
    def pair(number, text):
        given = {"id": f"T-{number}", "mail": {"text": text}}
        return given, {"ref": given["id"], "title": f"[T-{number}] {text}", "to": {"team": "desk"}}

    learned = learned_from(pair(n, text) for n, (text, _) in enumerate(tickets(400)))

    assert learned.form == "template"
    assert learned.fields == {"ref": "copied", "title": "copied", "to.team": "constant"}
    given, answer = pair(9999, "my parcel arrived again")
    assert FreePath(learned.path).answer([given]) == [answer]


def test_a_few_repeated_keys_make_a_lookup_of_those_keys_only():
    codes = Random(0).choices(list(QUEUES), k=600)
    learned = learned_from(
        ({"id": n, "country": code}, {"id": n, "queue": QUEUES[code]})
        for n, code in enumerate(codes)
    )

    assert (learned.form, learned.over, learned.distinct) == ("lookup", "fires", 5)
    assert '$.country == "jp" -> queue: "asia"' in learned.rules
    countries = [" JP", "xx", 7, None, ["jp"]]
    answers = FreePath(learned.path).answer([{"id": 900, "country": c} for c in countries])
    assert answers == [{"id": 900, "queue": "asia"}, None, None, None, None]


def test_a_key_on_which_the_llm_wavers_stays_with_the_llm():
    random = Random(0)
    learned = learned_from(
        ({"country": code}, {"queue": random.choice("ab") if code == "br" else QUEUES[code]})
        for code in random.choices(list(QUEUES), k=800)
    )

    answers = FreePath(learned.path).answer([{"country": "br"}, {"country": "us"}])
    assert answers == [None, {"queue": "americas"}]
    assert learned.coverage == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("vip", ["gold", 'a "b" ${c} \\b \b\n', "金"])
def test_rules_are_arcql_that_gives_the_same_answers(vip):
    random = Random(1)

    def order():
        amount = None if random.random() < 0.1 else round(random.uniform(0, 1000), 2)
        tags = random.sample(["gift", "fragile", "bulk"], random.randrange(3))
        tier = random.choice([vip, "basic", "trial"])
        small = amount is not None and amount <= 500
        action = "pack" if "fragile" in tags else "pay" if small or tier == vip else "check"
        return {"in.amount": amount, "who": {"tier": tier}, "tags": tags}, {"action": action}

    learned = learned_from(order() for _ in range(1200))

    assert learned.form == "rules"
    assert len(learned.rules) <= 6
    rules = [re.fullmatch(r'(.*) -> action: "(\w+)"', rule).groups() for rule in learned.rules]
    fresh = [order() for _ in range(300)]
    answers = FreePath(learned.path).answer([given for given, _ in fresh])
    sure = [(pair, answer) for pair, answer in zip(fresh, answers, strict=True) if answer]
    assert sum(answer == truth for (_, truth), answer in sure) > 290
    for (given, _), answer in sure:
        found = [action for text, action in rules if compile_condition(text).holds(given, {})]
        assert found == [answer["action"]]


def test_a_number_far_from_all_that_were_seen_is_not_sure():
    sizes = Random(0).sample(range(5000), 600)
    path = FreePath(learned_from(({"size": n}, {"big": n > 2000}) for n in sizes).path)

    odd = [10**400, -5, float("nan"), "3000", True, None]
    assert path.answer([{"size": size} for size in [4000, *odd]]) == [{"big": True}] + [None] * 6


def test_a_rare_answer_is_learned_rather_than_outvoted():
    learned = learned_from(
        ({"text": text + " lawyer" * (n % 80 == 0)}, {"legal": n % 80 == 0})
        for n, (text, _) in enumerate(tickets(1500))
    )

    assert 'lower($.text) CONTAINS "lawyer" -> legal: true' in learned.rules


def test_labels_grouped_in_time_are_learned_from_the_text_not_the_counter():
    ordered = sorted(tickets(600), key=lambda pair: pair[1])
    learned = learned_from(
        ({"seq": n, "text": text}, {"topic": topic}) for n, (text, topic) in enumerate(ordered)
    )

    given = {"seq": 5000, "text": "please reset my password again today"}
    assert FreePath(learned.path).answer([given]) == [{"topic": "account"}]


def test_text_without_spaces_is_learned():
    random = Random(0)
    marks = {"billing": "請求返金支払料領収", "delivery": "配送荷物追跡到着便"}

    def pair():
        topic = random.choice(list(marks))
        text = random.sample(marks[topic], 3) + random.sample("のはをがですまにとか", 6)
        return {"text": "".join(text)}, {"topic": topic}

    path = FreePath(learned_from(pair() for _ in range(500)).path)

    answers = path.answer([{"text": "荷物の到着はまですか"}, {"text": "where is it"}])
    assert answers == [{"topic": "delivery"}, None]
