"""A small support desk: made-up tickets, and a mock LLM whose rule can change."""

import itertools
import random

import workbench as wb

TOPICS = {
    "billing": ["refund", "invoice", "charge"],
    "account": ["password", "login", "profile"],
    "shipping": ["parcel", "courier", "tracking"],
}
FILLER = ["hello", "please", "help", "today", "urgent", "thanks", "again", "question"]
FILLER += ["issue", "order", "customer", "team"]
PROMPT = "Give JSON {category, confidence} for: ${input.data.text}"
QUICK = {"agreement": 0.9, "embeddings": False}
_serial = itertools.count()


def tickets(count, seed=0, hard=0.0):
    """Nothing in the text of a hard one tells its category."""
    chance, made = random.Random(seed), []
    for _ in range(count):
        words = chance.sample(FILLER, 5)
        if chance.random() < hard:
            words = ["".join(chance.choices("qxzjvkw", k=7)) for _ in range(6)]
        else:
            words.insert(chance.randrange(5), chance.choice(chance.choice(list(TOPICS.values()))))
        made.append({"text": " ".join(words), "n": next(_serial)})
    return made


def topic_of(text):
    return next((t for t, words in TOPICS.items() if set(words) & set(text.split())), None)


class Teacher:
    def __init__(self, name="teacher", **options):
        self.asked, self.renamed, self.before_answering = [], {}, None

        async def answer(request):
            text = request.prompt.partition("for: ")[2]
            self.asked.append(text)
            if self.before_answering:
                await self.before_answering()
            return self.answer(text)

        self.llm = wb.MockLLM(answer, name, **options)

    def answer(self, text):
        if topic := topic_of(text):
            return {"category": self.renamed.get(topic, topic), "confidence": 0.9}
        chance = random.Random(text)
        return {"category": chance.choice(list(TOPICS)), "confidence": chance.choice([0.3, 0.9])}


def triage(m, prompt=PROMPT, **options):
    routes = {"confidence >= 0.8": "sorted", "otherwise": "review"}
    return m.lane("triage", reads="inbox", llm=prompt, routes=routes, **options)


def feed(m, items):
    """The rows of `results` for these tickets."""
    m["inbox"].put(items)
    m.settle(timeout=60)
    return m["triage"].results().tail(len(items))


def taught(m, count=300, hard=0.15, **options):
    teacher = Teacher(pretend_usd_per_call=0.002)
    m.use_llm(teacher.llm)
    lane = triage(m, **options).start()
    feed(m, tickets(count, hard=hard))
    return lane, teacher
