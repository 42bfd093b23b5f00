"""What a person reads before deciding on a proposal."""

import math
from typing import Any

from workbench.api.card import Card, Figure, Section
from workbench.api.reports import price
from workbench.core.values import Data, encode, shorten
from workbench.errors import counted

SHOWN_RULES = 8
SHOWN_MISTAKES = 5
SHOWN_CHARACTERS = 240

_FORMS = {
    "template": "a template",
    "lookup": "a lookup table",
    "rules": "a few rules",
    "classifier": "a text classifier",
}
_MADE = {
    "constant": "always the same",
    "copied": "copied from the input",
    "label": "chosen among the values seen",
    "score": "the free path's own score",
}


def standing(view: Data) -> str:
    by, is_path = view["decided_by"], view["report"] is not None
    anew = "Call crystallize(again=True) for a new one." if is_path else "Propose it again."
    audits = view.get("audits")
    so_far = (
        f" {audits['agreed']:,} of {counted(audits['audited'], 'audit')} agreed." if audits else ""
    )
    return {
        "pending": f"It waits for approve(){', shadow()' * is_path} or reject().",
        "stale": f"The lane has moved on from version {view['base']}. {anew}",
        "rejected": f"The proposal was rejected by {by}. {anew}",
        "approved": f"Approved by {by}, as version {view['lane_version']}.{so_far} "
        "rollback() undoes it.",
        "rolled back": f"The proposal was approved, and later rolled back. {anew}",
        "stepped back": f"The free path stepped back, because its agreement fell. {anew}",
        "replaced": f"The proposal was approved, and a later version has replaced it. {anew}",
    }[view["status"]]


def of_proposal(view: Data) -> Card:
    report, lane = view["report"], view["lane"]
    if report is None:
        what = f"a change to version {view['base']} of" if view["base"] else "a new"
        # In full: nobody should approve what was cut from the page.
        rows = [[name, encode(c["from"]), encode(c["to"])] for name, c in view["changes"].items()]
        return Card(
            f"Proposal {view['id']}: {what} lane {lane!r}",
            standing(view),
            view["status"],
            paragraphs=[f"By {view['author']}. {view['reason']}"],
            sections=[Section("Changes", rows, ("Field", "From", "To")), *_lanes(view)],
        )
    if view["beside"]:
        return _of_chain(view)
    rules = report["rules"]
    more = f"And {len(rules) - SHOWN_RULES:,} more, in .rules." * (len(rules) > SHOWN_RULES)
    listed = [[shorten(rule, SHOWN_CHARACTERS)] for rule in rules[:SHOWN_RULES]]
    return Card(
        f"Proposal {view['id']}: a free path for lane {lane!r}",
        standing(view),
        view["status"],
        [
            Figure(f"{report['coverage']:.1%}", "of inputs answered free"),
            Figure(f"≥ {_rounded_down(report['agreement'])}", "agreement, at 95% confidence"),
            _saving(report),
        ],
        report["coverage"],
        [_method(report), _bound(report), *_left_out(report), *report["notes"]],
        [
            Section("Rules", listed, footer=more),
            *_mistakes("Mistakes on held-out inputs", report["mistakes"], report["wrong"]),
        ],
    )


def _of_chain(view: Data) -> Card:
    report, lane = view["report"], view["lane"]
    return Card(
        f"Proposal {view['id']}: a chain of lanes for the agent {lane!r}",
        standing(view),
        view["status"],
        [
            Figure(f"{report['coverage']:.1%}", "of inputs handled with no LLM"),
            Figure(f"≥ {_rounded_down(report['agreement'])}", "agreement, at 95% confidence"),
            _saving(report),
        ],
        report["coverage"],
        [
            f"{' → '.join(report['rules'])}. This was found in "
            f"{counted(report['lessons'], 'fire')}, and replayed on {report['held_out']:,} later "
            f"ones. Of those that it took, {report['observed']:.1%} had the agent's calls, answer "
            "and route.",
            "The agent keeps unfamiliar inputs, and failures that have had no effect. Tokens may "
            "overtake each other, and nothing audits the chain.",
        ],
        [*_lanes(view), *_mistakes("Mistakes in the replay", report["mistakes"], report["wrong"])],
    )


def _lanes(view: Data) -> list[Section]:
    """A mined chain is shown by what it does. Any other is shown in full."""
    if view["report"] is None:
        rows = [[str(lane["id"]), encode(lane)] for lane in view["beside"]]
        return [Section("New lanes", rows, ("Lane", "Inscription"))] * bool(rows)

    def route(lane: Data, rule: Data) -> str:
        place = lane["postsets"][rule["to"]]["placeId"] if rule["to"] else "nowhere"
        return f"{rule.get('when', 'success')} → {place}"

    rows = [
        [
            f"{lane['id']} ({lane['kind']})",
            encode(lane["action"]) if "action" in lane else lane["description"],
            "; ".join(route(lane, rule) for rule in lane["emit"]),
        ]
        for lane in view["beside"]
    ]
    return [Section("New lanes", rows, ("Lane", "Does", "Routes"))]


def _rounded_down(bound: float) -> str:
    return f"{math.floor(bound * 1000 + 1e-9) / 10:.1f}%"


def _action(report: Data) -> str:
    return {"llm": "the LLM", "http": "the service"}.get(report["kind"], "the function")


def _saving(report: Data) -> Figure:
    spent = report["spent"]
    per, fires = "per 1,000 inputs", 1000
    if spent["fires_a_day"]:
        per, fires = "a month, at the past rate", spent["fires_a_day"] * 30
    share = fires / max(spent["fires"], 1) * report["coverage"] * (1 - report["options"]["audit"])
    if spent["cost_usd"]:
        pretend = " (a pretend price)" * report["llm"].startswith("mock:")
        return Figure(price(spent["cost_usd"] * share), f"saved {per}{pretend}")
    if spent["llm_tokens"]:
        unknown = " (their price is unknown)" * (spent["cost_usd"] is None)
        return Figure(f"{spent['llm_tokens'] * share:,.0f}", f"LLM tokens saved {per}{unknown}")
    return Figure(f"{spent['seconds'] * share:,.1f} s", f"of calls saved {per}")


def _method(report: Data) -> str:
    teacher = report["llm"] or _action(report)
    corrected = report["corrections"]
    people = f" (people corrected {corrected:,})" * bool(corrected)
    made = "; ".join(f"{name!r} is {_MADE[how]}" for name, how in report["fields"].items())
    return (
        f"It is {_FORMS[report['form']]}, learned from {report['trained']:,} of the "
        f"{counted(report['lessons'], 'answer')} of {teacher}{people}. {made}{'.' * bool(made)}"
    )


def _bound(report: Data) -> str:
    action, audit = _action(report), report["options"]["audit"]
    cases = "different inputs" if report["over"] == "inputs" else "fires"
    known = " It answers only inputs that it has seen." * (report["over"] == "fires")
    audits = (
        f", and {audit * 100:g}% of the sure ones as an audit: if those show less than "
        f"{report['options']['agreement'] * 100:g}% agreement, the free path steps back"
        if audit
        else ". Nothing audits it"
    )
    return (
        f"Tested on {report['held_out']:,} {cases} that it did not learn from, its sure answers "
        f"matched in value and route {report['observed']:.1%} of the time.{known} "
        f"{action[0].upper()}{action[1:]} keeps the unsure cases{audits}."
    )


def _left_out(report: Data) -> list[str]:
    names = " and ".join(map(repr, report["left_out"]))
    return [f"Its answers will lack {names}, which it has not learned."] * bool(names)


def _mistakes(title: str, rows: list[Data], count: int) -> list[Section]:
    if not count:
        return []
    shown = [[_spelt(row["input"]), _answer(row, "recorded"), _answer(row, "free")] for row in rows]
    more = f"And {count - SHOWN_MISTAKES:,} more: see .mistakes." * (count > SHOWN_MISTAKES)
    return [Section(title, shown[:SHOWN_MISTAKES], ("Input", "Recorded", "Free path"), more)]


def _answer(row: Data, side: str) -> str:
    route: str = f" → {row[f'{side}_route']}" * (row["recorded_route"] != row["free_route"])
    return _spelt(row[side]) + route


def _spelt(data: Data) -> str:
    def spell(value: Any) -> str:
        return value if isinstance(value, str) else encode(value)

    named = (f"{name.rpartition('.data.')[2]}: {spell(value)}" for name, value in data.items())
    text = spell(*data.values()) if len(data) == 1 else ", ".join(named)
    return shorten(text, SHOWN_CHARACTERS)


def of_shadow(report: Data) -> Card:
    fires, sure, agreed = report["fires"], report["sure"], report["agreed"]
    if not fires:
        waits = "Let it run, and call shadow() again."
        return Card("The lane has no answers to compare since this was learned", waits)
    figures = [Figure(f"{sure / fires:.1%}", f"would have been free: {sure:,} of {fires:,}")]
    if sure:
        figures.append(Figure(f"{agreed / sure:.1%}", f"of those agreed: {agreed:,} of {sure:,}"))
    return Card(
        f"In the shadow of {counted(fires, 'new answer')}",
        "Nothing was changed.",
        figures=figures,
        share=sure / fires,
        sections=_mistakes("Disagreements", report["mistakes"], sure - agreed),
    )
