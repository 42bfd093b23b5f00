"""Requests that Schemathesis makes up from the OpenAPI document."""

import uuid

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings, strategies

from tests.server.harness import Server

# The first never ends, and the second would let made-up lanes run.
LEFT_OUT = ("/events", "/model.serve")
DEFINES_A_LANE = ("/lane.add", "/lane.deploy")


def aimed(case, model, at_real_ids):
    """Made-up names seldom exist, and would hardly get past the first look-up."""
    case.path_parameters = {**(case.path_parameters or {}), "model": model}
    real = {"place": "in"} | ({} if case.path.endswith(DEFINES_A_LANE) else {"lane": "copy"})
    for part in (case.body, case.path_parameters, case.query):
        if isinstance(part, dict):
            part.update({name: real[name] for name in real.keys() & part.keys() if at_real_ids})
            part.update({name: 0 for name in ("wait", "seconds") if name in part})
    if case.path.endswith("/model.settle") and not case.body:
        case.body = {"seconds": 0}
    return case


@pytest.fixture
def idle_server(address, tmp_path, request):
    """It runs no lane and no command, so nothing that is made up reaches outside it."""
    if "name" not in address and not request.config.getoption("--long"):
        pytest.skip("PostgreSQL is the stricter store. --long fuzzes SQLite too.")
    options = ["--no-run", *([f"--database={address['target']}"] if "name" in address else [])]
    name, env = uuid.uuid4().hex, {"WORKBENCH_LOCAL_EXECUTOR": "0"}
    with Server(tmp_path / "home", name, options=options, env=env) as server:
        yield server, name


@pytest.mark.timeout(3600)
def test_no_request_gets_a_server_error(idle_server, request):
    (server, name), failures = idle_server, {}
    with server.http("admin") as client:
        schema = schemathesis.openapi.from_dict(client.get("/api/openapi.json").json())
    schema.validate()
    bearers = {role: server.credential(role) for role in ("admin", "executor")}
    modes = list(schemathesis.GenerationMode)

    @seed(request.config.getoption("--seed"))
    @settings(
        max_examples=60 if request.config.getoption("--long") else 5,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        deadline=None,
        database=None,
    )
    @given(strategies.data())
    def send(operation, data):
        case = data.draw(strategies.one_of([operation.as_strategy(mode) for mode in modes]))
        bearer = bearers["executor" if "/executor." in case.path else "admin"]
        case = aimed(case, name, data.draw(strategies.sampled_from([True, True, False])))
        answer = case.call(base_url=server.url, headers={"Authorization": f"Bearer {bearer}"})
        if answer.status_code >= 500:
            failures[case.path] = (case.body, case.query, answer.text)

    with server.open(name) as model:
        for found in schema.get_all_operations():
            if not (operation := found.ok()).path.endswith(LEFT_OUT):
                model.resume()
                model.lane("copy", reads="in", map={"n": "${input.data}"}, writes="out", force=True)
                model["in"].put({"n": 1})
                send(operation)
        assert failures == {}
        model.verify()
