"""Made-up lanes. In a world, the chance of each answer is known, so a bound can be checked."""

from random import Random

from workbench.learning import Example, FreePath, NothingLearned, learn, monitor

TOPICS = {
    "billing": ["invoice", "charged", "refund", "payment", "receipt", "overpaid", "fee"],
    "delivery": ["parcel", "courier", "tracking", "shipped", "arrived", "package", "depot"],
    "account": ["password", "login", "locked", "username", "profile", "verify", "reset"],
}
FILLER = "i my the please help with a about today again need was is your this why".split()  # noqa: SIM905


def ticket(random, topic):
    words = random.sample(TOPICS[topic], 2) + random.sample(FILLER, 5)
    random.shuffle(words)
    return " ".join(words)


def tickets(count, seed=0):
    random = Random(f"tickets {seed}")
    return [(ticket(random, topic), topic) for topic in random.choices(list(TOPICS), k=count)]


def anywhere(example):
    return "out"


def history(pairs, route_of=anywhere):
    return [Example(given, answer, route_of(Example(given, answer, ""))) for given, answer in pairs]


def learned_from(pairs, route_of=anywhere, agreement=0.98, **options):
    return learn(history(pairs, route_of), route_of, agreement, **{"embeddings": False} | options)


# A world gives an input, its usual label, and the chance that the LLM says something else.


def just_short(random, allowed):
    """Every claim is false here, and by as little as can be."""
    key = random.randrange(4)
    return {"kind": f"k{key}", "size": random.random()}, f"label{key}", allowed * 1.001


def rising_noise(random, allowed):
    size = random.random()
    return {"size": size}, f"label{int(size * 3)}", allowed * 6 * size**3


def repeated_keys(random, allowed):
    key = int(random.random() ** 2 * 20)
    return {"code": f"k{key}"}, f"label{key % 5}", allowed * key / 4


def mixed_texts(random, allowed):
    topic, other = random.sample(list(TOPICS), 2)
    strays = random.sample(TOPICS[other], random.choice([0, 0, 1]))
    return (
        {"text": " ".join([ticket(random, topic), *strays])},
        topic,
        allowed * (0.3 + 3 * len(strays)),
    )


WORLDS = [just_short, rising_noise, repeated_keys, mixed_texts]


def simulate(world, seed, fires, agreement, probes=2000):
    """The bound that is claimed and the true agreement, or None if nothing is proposed."""
    random = Random(seed)
    pairs = []
    for _ in range(fires):
        given, label, noise = world(random, 1 - agreement)
        pairs.append((given, {"label": "other" if random.random() < noise else label}))
    try:
        learned = learned_from(pairs, agreement=agreement, seed=seed)
    except NothingLearned:
        return None
    traffic = [world(random, 1 - agreement) for _ in range(probes)]
    answers = FreePath(learned.path).answer([given for given, _, _ in traffic])
    chances = [
        {label: 1 - noise, "other": noise}.get(answer["label"], 0)
        for answer, (_, label, noise) in zip(answers, traffic, strict=True)
        if answer
    ]
    return learned.agreement, sum(chances) / len(chances)


def audits_until_alarm(seed, before, after, audits, agreement=0.98):
    """Counted from the change, which follows `audits` audits. None if there is no alarm."""
    random, watch = Random(seed), monitor(agreement)
    for audit in range(2 * audits):
        watch = watch.observe(random.random() < (before if audit < audits else after))
        if watch.fallen:
            return audit + 1 - audits
    return None
