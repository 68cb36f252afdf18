"""The callback in the real proxy. The clients are plain SDK loops that know nothing of it."""

import json
import time
import uuid
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from importlib.util import find_spec
from urllib.parse import urlsplit

import pytest

from support import long_task
from support.gateway import KEY, gateway
from support.long_task import ANSWER, BUDGET_TOKENS, script
from support.sdk_loops import LOOPS, ChatLoop, MessagesLoop, ResponsesLoop
from support.strict_model import strict_model
from token_budget import Compactor, Workspace, check_spend, recall
from token_budget.spend.runs import RunGuard

pytestmark = pytest.mark.skipif(
    not all(map(find_spec, ("litellm", "fastapi", "anthropic"))), reason="needs litellm[proxy] and anthropic"
)

CAP_USD = 2
PATIENCE_SECONDS = 90


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    home, project = tmp_path_factory.mktemp("gateway"), tmp_path_factory.mktemp("project")
    (home / "data").mkdir()
    (home / "data/config.toml").write_text(f"run_cap_usd = {CAP_USD}\n[live]\nbudget_tokens = {BUDGET_TOKENS}\n")
    with strict_model(script) as model, gateway(model.url, home, project) as url:
        model.gateway_url = f"{url}/v1"
        yield model, home, project


@pytest.fixture
def model(running, monkeypatch):
    model, home, project = running
    monkeypatch.setenv("TOKEN_BUDGET_HOME", str(home / "data"))
    monkeypatch.chdir(project)
    model.script, model.window_tokens, model.stream_fault = script, 10**9, None
    model.served, model.refusals, model.salt = [], [], uuid.uuid4().hex
    return model


def loop_for(model, kind, name, streamed=False, thread=None):
    return kind(model.gateway_url, name, streamed, KEY, {"thread-id": thread} if thread else {})


def run(loop, **options):
    return loop.run(recall, Compactor("gpt-4o", 1, archive=True).recall_tool(loop.api), **options)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)


def settled(thread, requests):
    """LiteLLM tells its callbacks of a reply after it has passed it on."""
    wait_until(lambda: check_spend(run=thread).requests >= requests)
    return check_spend(run=thread)


@pytest.mark.parametrize(("kind", "name"), LOOPS.items())
def test_a_long_run_stays_in_budget(model, kind, name, streamed):
    run(loop_for(model, kind, name, streamed, model.salt))
    settled(model.salt, len(model.served))
    long_task.check_long_run(model, model.salt)


@pytest.mark.parametrize(
    ("kind", "name", "streamed"), [(ResponsesLoop, "gpt-4-turbo", False), (MessagesLoop, "claude-opus-4-1", True)]
)
def test_a_client_without_an_id_stops_at_the_cap_and_may_run_the_same_prompt_again(model, kind, name, streamed):
    loop = loop_for(model, kind, name, streamed)
    with pytest.raises(Exception, match=r"400.*token-budget: .*cap"):
        run(loop)
    long_task.check_stop(model, CAP_USD)

    stopped_at = len(model.served)
    model.script = lambda number, body: ("read_report", {"number": 1}) if number < stopped_at + 20 else ANSWER
    run(loop)
    assert len(model.served) == stopped_at + 20


@pytest.mark.parametrize(("kind", "name"), LOOPS.items())
def test_the_retry_of_a_prompt_that_was_too_long_is_cut_deeper(model, kind, name):
    def send(ask, *request):
        try:
            return ask(*request)
        except Exception:
            return ask(*request)

    model.window_tokens = 4_000
    model.script = lambda number, body: script(number, body) if number < 12 else ANSWER
    run(loop_for(model, kind, name, thread=model.salt), send=send)
    assert (len(model.refusals), len(model.served)) == (1, 12)
    assert settled(model.salt, len(model.served)).cost_usd == model.cost_usd


@pytest.mark.parametrize("fault", ["breaks", "stalls"])
@pytest.mark.parametrize(("kind", "name"), LOOPS.items())
def test_a_stream_that_never_ends_is_charged_for_its_prompt(model, kind, name, fault):
    model.stream_fault = fault
    loop = loop_for(model, kind, name, True, model.salt)
    path, key = {ChatLoop: ("chat/completions", "messages"), ResponsesLoop: ("responses", "input")}.get(
        kind, ("messages", "messages")
    )
    body = {"model": name, "stream": True, key: [{"role": "user", "content": long_task.read_report(1)}]}
    body |= {"max_tokens": 500} if kind is MessagesLoop else {}
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json", **loop.headers}
    with closing(HTTPConnection(urlsplit(model.gateway_url).netloc)) as connection:
        connection.request("POST", f"/v1/{path}", json.dumps(body), headers)
        wait_until(lambda: model.served)
        # LiteLLM holds back the start of some streams, so the client may have to give up on a stalled one.
        connection.sock.settimeout(2 if fault == "stalls" else PATIENCE_SECONDS)
        with suppress(OSError, HTTPException), connection.getresponse() as reply:
            reply.readline() if fault == "stalls" else reply.read()
    assert settled(model.salt, 1).input_tokens >= model.served[0].input_tokens


@pytest.mark.parametrize("kind", [ResponsesLoop, MessagesLoop])
def test_a_streamed_reply_is_recorded_under_the_id_that_the_client_logs(model, kind):
    loop = loop_for(model, kind, LOOPS[kind], True, model.salt)
    with loop.client() as client:
        reply = loop.ask(client, loop.opening(), {"max_tokens": 500} if kind is MessagesLoop else {})
    assert settled(model.salt, 1).requests == 1
    assert RunGuard(Workspace(), model.salt).record(LOOPS[kind], reply.usage, reply.id, None).is_duplicate
