"""Every statement that has a fixed shape. A session compiles each of them once."""

from typing import Any

from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    Table,
    and_,
    bindparam,
    delete,
    func,
    select,
    tuple_,
    update,
)

from workbench.store.among import Among
from workbench.store.schema import (
    accepted,
    agenda,
    answers,
    blobs,
    claims,
    events,
    head,
    inscriptions,
    lanes,
    marks,
    places,
    requests,
    settings,
    spend,
    tokens,
    versions,
    workers,
)

Statement = ClauseElement


def _is(table: Table, *names: str) -> ColumnElement[bool]:
    # A parameter of an UPDATE cannot share its name with a column, hence the prefix.
    return and_(*(table.c[name] == bindparam(f"of_{name}") for name in names))


def _set(*names: str) -> dict[str, Any]:
    return {name: bindparam(name) for name in names}


EVENT_COLUMNS = [column for column in events.c if column.name != "format"]

read_head = select(*head.c[1:])
read_tick = select(head.c.tick)
write_head = update(head).values(_set("tick", "last_event", "last_version", "last_attempt"))
write_file = update(head).values(_set("file"))

changed_places, changed_lanes, changed_settings = (
    select(table.c.id, table.c.state).where(table.c.touched > bindparam("tick"))
    for table in (places, lanes, settings)
)

read_inscription = select(inscriptions.c.document).where(_is(inscriptions, "lane", "version"))
lane_inscriptions = (
    select(inscriptions).where(_is(inscriptions, "lane")).order_by(inscriptions.c.version)
)

events_after = (
    select(*EVENT_COLUMNS)
    .where(events.c.id > bindparam("after"))
    .order_by(events.c.id)
    .limit(bindparam("limit"))
)
read_events = select(*EVENT_COLUMNS).where(Among(events.c.id, "ids")).order_by(events.c.id)
read_versions = select(versions).where(Among(versions.c.seq, "seqs"))
fires_of_lane = (
    select(*EVENT_COLUMNS)
    .where(_is(events, "lane"), events.c.type.like("fire.%"), events.c.type != "fire.suspended")
    .order_by(events.c.id)
)
marking = select(
    tokens.c.place, tokens.c.id, tokens.c.seq, tokens.c.claimed, versions.c.place, versions.c.token
).select_from(tokens.outerjoin(versions, versions.c.seq == tokens.c.seq))
all_marks = select(marks)
read_blob = select(blobs.c.content).where(_is(blobs, "digest"))
known_blobs = select(blobs.c.digest).where(Among(blobs.c.digest, "digests"))

# Rows of waiting tokens: a version, whether it is claimed, and the asking lane's mark on it.
_marked = and_(marks.c.token == tokens.c.id, marks.c.lane == bindparam("of_lane"))
_chosen_tokens = Among(tokens.c.id, "ids", _is(tokens, "place"))
_with_version = versions.c.seq == tokens.c.seq
_waiting = select(versions, tokens.c.claimed, marks.c.kind).select_from(
    tokens.join(versions, _with_version).outerjoin(marks, _marked)
)
count_unseen = _waiting.with_only_columns(func.count()).where(
    _is(tokens, "place"), marks.c.kind.is_(None), versions.c.author != bindparam("author")
)
tokens_after = (
    _waiting.where(_is(tokens, "place"), tokens.c.id > bindparam("after"))
    .order_by(tokens.c.id)
    .limit(bindparam("limit"))
)
# A row whose large fields are stored apart does not start with a brace, and is always a candidate.
tokens_containing = tokens_after.where(
    versions.c.data.contains(bindparam("needle"), escape="!") | ~versions.c.data.like("{%")
)
reserved_tokens = _waiting.where(_is(tokens, "place"), versions.c.extra.like('%"only":%'))
read_tokens = _waiting.where(_chosen_tokens).order_by(versions.c.token)
live_versions = select(tokens.c.seq).where(_chosen_tokens)
evictable_tokens = (
    select(tokens.c.id, tokens.c.seq)
    .where(
        _is(tokens, "place"),
        tokens.c.claimed == 0,
        ~select(marks.c.token).where(marks.c.token == tokens.c.id, marks.c.kind != "seen").exists(),
    )
    .order_by(tokens.c.id)
    .limit(bindparam("limit"))
)
delete_tokens = delete(tokens).where(_chosen_tokens)
claim_tokens = update(tokens).where(_chosen_tokens).values(_set("claimed"))

read_claims = select(claims).where(Among(claims.c.attempt, "attempts"))
all_claims = select(claims).order_by(claims.c.attempt)
waiting_claims = select(claims).where(_is(claims, "lane"), claims.c.worker == "")
claims_of_worker = select(claims).where(_is(claims, "worker")).order_by(claims.c.attempt)
end_claims = delete(claims).where(Among(claims.c.attempt, "attempts"))
take_claims = end_claims.returning(claims.c.attempt)
wake_claim = update(claims).where(_is(claims, "attempt")).values(_set("progress", "wake_at"))
held_attempts = select(claims.c.attempt).where(Among(claims.c.attempt, "attempts"))
save_progress = update(claims).where(_is(claims, "attempt")).values(_set("progress"))

_is_parked = marks.c.kind < "seen"  # "parked" and its variants, as a range for the index
_parked = and_(_is(marks, "lane"), _is_parked)
parked_marks = select(marks.c.token, marks.c.place, marks.c.kind, marks.c.event).where(_parked)
parked_counts = (
    select(marks.c.lane, func.count())
    .where(Among(marks.c.lane, "lanes"), _is_parked)
    .group_by(marks.c.lane)
)
marks_on = select(marks).where(Among(marks.c.token, "ids"))
unmark_tokens = delete(marks).where(Among(marks.c.token, "ids"))
# Here and below, concatenating keeps the planner off an index that would read the whole lane.
unmark_for_lane = unmark_tokens.where(marks.c.lane.concat("") == bindparam("of_lane"))
unmark_lane = delete(marks).where(_is(marks, "lane"))

_shelf = _is(agenda, "lane", "alias", "shelf")
shelved_tokens = select(agenda.c.token).where(_shelf).limit(bindparam("limit"))
shelved_under = select(agenda.c.token).where(Among(agenda.c.key, "keys", _shelf))
some_shelved_under = shelved_under.limit(bindparam("limit"))
shelved_keys = shelved_tokens.with_only_columns(agenda.c.key)
keys_of_tokens = select(agenda.c.key).where(
    _is(agenda, "lane", "alias"), Among(agenda.c.token, "ids")
)
shelved_in_order = (
    select(agenda.c.rank, agenda.c.token, versions, tokens.c.claimed, marks.c.kind)
    .select_from(
        agenda.outerjoin(tokens, and_(_is(tokens, "place"), tokens.c.id == agenda.c.token))
        .outerjoin(versions, _with_version)
        .outerjoin(marks, _marked)
    )
    .where(
        _shelf,
        _is(agenda, "key"),
        tuple_(agenda.c.rank, agenda.c.token) > tuple_(bindparam("rank"), bindparam("after")),
    )
    .order_by(agenda.c.rank, agenda.c.token)
    .limit(bindparam("limit"))
)
unshelve_tokens = delete(agenda).where(Among(agenda.c.token, "ids"))
unshelve_for_alias = unshelve_tokens.where(
    agenda.c.lane.concat("") == bindparam("of_lane"), agenda.c.alias == bindparam("of_alias")
)
clear_alias = delete(agenda).where(_is(agenda, "lane", "alias"))
clear_agenda = delete(agenda).where(_is(agenda, "lane"))

_keys = Among(accepted.c.value, "values", _is(accepted, "place", "field"))
accepted_keys = select(accepted.c.value).where(_keys)
forget_keys = delete(accepted).where(_keys)
forget_place_keys = delete(accepted).where(_is(accepted, "place"))
versions_in_place = (
    select(versions)
    .where(_is(versions, "place"), versions.c.seq > bindparam("after"))
    .order_by(versions.c.seq)
    .limit(bindparam("limit"))
)

read_spend = select(spend.c.usd, spend.c.tokens).where(_is(spend, "day", "scope"))
read_answer = select(answers.c.result).where(_is(answers, "lane", "request"))
forget_answers = delete(answers).where(_is(answers, "lane"))
read_request = select(requests.c.fingerprint, requests.c.result).where(_is(requests, "key"))

all_workers = select(workers)
forget_worker = delete(workers).where(_is(workers, "id"))
