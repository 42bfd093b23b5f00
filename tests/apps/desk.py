"""A repair desk, as an application."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import workbench as wb

TEXT = {"type": "string"}


def _on_job(name, where=None, compare=(), inputs=None, **effect):
    return {
        "name": name,
        "targetRole": "log",
        "defaults": {"event": name},
        "inputSchema": {"required": ["job"], "properties": {"job": TEXT} | (inputs or {})},
        "guard": {"role": "jobs", "matchKey": "job", "where": where or {}, "compare": [*compare]},
        "effects": [{"updateRole": "jobs", "matchKey": "job", **effect}],
    }


def manifest(**more):
    stores = [{"role": role, "placeId": role} for role in ("log", "runs")]
    stores.append({"role": "jobs", "placeId": "jobs", "schema": {"properties": {"fault": TEXT}}})
    report = {
        "name": "report",
        "targetRole": "jobs",
        "defaults": {"state": "open"},
        "inputSchema": {
            "required": ["job", "fault", "createdBy"],
            "properties": {"job": TEXT, "fault": TEXT, "createdBy": TEXT},
        },
        "guard": {"role": "jobs", "matchKey": "job", "exists": False},
    }
    other = {"left": "$input.actor", "operator": "notEquals", "right": "$target.owner"}
    actions = [
        report,
        _on_job("claim", {"state": "open"}, set={"state": "held"}, setFromInput={"owner": "actor"}),
        _on_job("close", {"state": ["held"]}, [other], set={"state": "closed"}),
        _on_job("amend", inputs={"fault": {}}, setFromInput={"fault": "fault"}),
        {
            "name": "probe",
            "targetRole": "runs",
            "command": {"role": "runs", "toolId": "probe", "argv": ["${input.job}", "${action}"]},
        },
    ]
    return {"name": "desk", "application": {"stores": stores, "actions": actions, **more}}


def user(model, name, app="desk"):
    return model.acting_as(wb.Principal(name, ("read", "act"), apps=[app]))


def race(calls):
    """Each call's result, or its refusal."""
    start = Barrier(len(calls))

    def run(call):
        start.wait()
        try:
            return call()
        except wb.Refused as refusal:
            return refusal

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))
