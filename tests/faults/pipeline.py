"""A net with one lane of each kind, a load for it, and the audit of what came out."""

import itertools
import random
import time
import warnings
from collections import Counter

import workbench as wb

WAITING_PLACES = ("in", "stamped", "doubled", "judged")


def double(token):
    return {**token, "twice": token["n"] * 2}


def deploy_stamp(model, edition):
    template = {"id": "${input.data.id}", "n": "${input.data.n}", "edition": edition}
    return model.lane("stamp", reads="in", map=template, writes="stamped", force=True)


def deploy_double(model, **options):
    return model.lane(function=double, reads="stamped", writes="doubled", force=True, **options)


def deploy_post(model, url, concurrency=4):
    http = {"url": url, "body": {"id": "${input.data.id}"}}
    routes = {"reads": "judged", "writes": "done", "errors": "unsure"}
    return model.lane("post", http=http, concurrency=concurrency, force=True, **routes)


def build(model, url):
    model.use_llm(wb.MockLLM(lambda request: {"echo": request.prompt}))
    deploy_double(model)
    if "post" not in model:
        deploy_stamp(model, "first")
        model.lane("judge", reads="doubled", llm="${input.data.id}", writes="judged")
        deploy_post(model, url)
    model.start()
    model.resume()


def work(address, url, journal, seed, pause=0.02):
    """Put tokens and edit lanes until killed, noting whatever is acknowledged."""
    rng, model = random.Random(seed), wb.open(**address)
    build(model, url)
    journal.note("ready", seed)
    for batch in itertools.count():
        ids = [f"{seed}-{batch}-{n}" for n in range(rng.randint(1, 4))]
        journal.note("offered", ids)
        model["in"].put([{"id": name, "n": n} for n, name in enumerate(ids)])
        journal.note("accepted", ids)
        match rng.randrange(10):
            case 0:
                deploy_stamp(model, edition := f"{seed}-{batch}")
                journal.note("deployed", edition)
            case 1:
                deploy_post(model, url, rng.randint(2, 6))
            case 2:
                deploy_double(model, priority=rng.randrange(3))
            case 3:
                model[rng.choice(["stamp", "double", "judge", "post"])].stop().start()
            case 4:
                model.pause()
                model.resume()
        time.sleep(rng.uniform(0, pause))


def drain(model):
    """Kills that happen to hit one fire three times park it, as they would a poisonous one."""
    with warnings.catch_warnings(action="ignore", category=wb.WorkbenchWarning):
        model.settle(timeout=200)
    for lane in ("double", "judge"):
        assert set(model[lane].parked()["cause"]) <= {"crashed"}
        model[lane].retry()
    model.settle(timeout=200)


def audit(address, receiver, journal):
    """Finish the work, and check every promise. Gives the tokens that were done, and unsure."""
    with wb.open(**address) as model:
        build(model, receiver.url)
        drain(model)
        assert [model[place].count() for place in WAITING_PLACES] == [0, 0, 0, 0]
        assert model.in_flight().empty
        done, unsure = ([t.data for t in model[place].query()] for place in ("done", "unsure"))
        versions = model["stamp"].versions()["inscription"]
        fires = model.fires()["lane"].value_counts()
        model.verify()

    ended = Counter(token["id"] for token in done + unsure)
    assert set(ended.values()) <= {1}, "a token was emitted twice"
    assert {name for ids in journal.read("accepted") for name in ids} <= ended.keys()
    for ids in journal.read("offered"):
        assert len({name in ended for name in ids}) == 1, "a put was applied in part"
    assert fires.get("stamp", 0) == fires.get("post", 0) == len(ended)
    assert all(t["twice"] == t["n"] * 2 and t["echo"] == t["id"] for t in done + unsure)
    assert set(journal.read("deployed")) <= {v["action"]["template"]["edition"] for v in versions}

    posted = Counter(request["id"] for request in receiver.requests)
    assert set(posted.values()) <= {1}, "a POST was repeated"
    assert {token["id"] for token in done} <= posted.keys() <= ended.keys()
    assert all(token["outcome"] == "unknown" for token in unsure)
    return done, unsure
