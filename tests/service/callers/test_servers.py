"""What all model servers share, through plain HTTP, and then the Open Inference Protocol."""

import asyncio
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from consensor.callers.probe import probe
from consensor.errors import UserError
from tests.support.callers import Bench, ask_once, hang, status, stub
from tests.support.kafka import free_port

SPAM = {"label": "spam"}
SECRET = "sk-0123456789abcdef"


def http(server, **options):
    return {"cost": 1, "http": {"url": server.address, **options}}


async def test_the_data_is_posted_and_a_prediction_comes_back():
    async with stub({"label": "spam", "confidence": 0.9, "cost": 3, "other": 1}) as server:
        answer = await ask_once(http(server), {"text": "hi"})
    assert answer == {"label": "spam", "confidence": 0.9, "cost": 3}
    assert server.requests[0].body == {"text": "hi"}


async def test_another_shape_of_request_and_reply():
    text = '"}, {data.n} \\ {classes}\n'
    options = {
        "body": {"inputs": ["{data.text}"], "n": "{data.n}", "note": "about {data.text}"},
        "reply": {"label": "0.0.label", "confidence": "0.0.score"},
        "answers": {"LABEL_1": "spam"},
    }
    async with stub([[{"label": "LABEL_1", "score": 0.8}]]) as server:
        answer = await ask_once(http(server, **options), {"text": text, "n": 2})
    assert answer == {"label": "spam", "confidence": 0.8, "cost": 1}
    assert server.requests[0].body == {"inputs": [text], "n": 2, "note": f"about {text}"}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ({"score": 0.25}, {"score": 0.25}),
        ({"label": "ham", "score": 0.99}, {"label": "ham"}),
        ({"label": None}, {"label": None}),
        ({"probabilities": [0.25, 0.75]}, {"probabilities": {"ham": 0.25, "spam": 0.75}}),
    ],
)
async def test_kinds_of_reply(reply, expected):
    async with stub(reply) as server:
        assert await ask_once(http(server)) == expected | {"cost": 1}


async def test_data_that_lacks_a_field_is_not_sent():
    async with stub(SPAM) as server:
        answer = await ask_once(http(server, body="{data.text}"), {"title": "hi"})
    assert answer == {"error": "the instance has no data.text", "cost": 0}
    assert not server.requests


async def endless(request):
    response = web.StreamResponse()
    await response.prepare(request)
    while True:
        await response.write(b" " * 2**16)


async def hang_up(request):
    request.transport.close()
    return web.Response()


@pytest.mark.parametrize(
    ("reply", "error", "cost", "tries"),
    [
        (status(500), "HTTP 500", 0, 3),
        (status(400), "HTTP 400", 0, 1),
        (status(307, Location="/elsewhere"), "HTTP 307", 0, 1),
        (status(200, "<html>Sign in</html>"), "the reply is not JSON", 1, 1),
        (status(200, "[" * 100_000), "the reply is not JSON", 1, 1),
        ({"result": "spam"}, "the reply has no label", 1, 1),
        ({"label": "spam", "confidence": 7}, "unusable answer", 1, 1),
        (endless, "longer than the limit", 1, 1),
        (hang_up, "the connection broke", 1, 3),
    ],
)
async def test_failures(reply, error, cost, tries):
    async with stub(reply) as server:
        answer = await ask_once(http(server))
    assert error in answer["error"]
    assert (answer["cost"], len(server.requests)) == (cost, tries)


async def test_a_server_that_hangs_times_out_and_may_have_charged():
    async with stub(hang) as server:
        answer = await ask_once(http(server) | {"timeout": "200ms"})
    assert answer == {"error": "no answer within 0.2 s", "cost": 1}


async def test_a_server_that_is_down_costs_nothing():
    answer = await ask_once({"cost": 1, "http": {"url": f"http://127.0.0.1:{free_port()}"}})
    assert answer == {"error": "cannot connect: Connection refused", "cost": 0}


async def test_a_retry_waits_as_told_and_repeats_the_idempotency_key():
    async with stub(status(429, Retry_After="1"), SPAM) as server:
        assert await ask_once(http(server)) == SPAM | {"cost": 1}
    first, second = server.requests
    assert second.time - first.time >= 0.99
    assert first.headers["Idempotency-Key"] == second.headers["Idempotency-Key"]


@pytest.mark.parametrize("as_date", [False, True])
async def test_retry_after_past_the_deadline_ends_the_call_and_holds_back_others(as_date):
    when = formatdate(time.time() + 50, usegmt=True) if as_date else "50"
    async with stub(status(503, Retry_After=when), SPAM) as server, Bench(http(server)) as bench:
        first, second = await bench.ask(), await bench.ask()
    assert first["error"] == "HTTP 503"
    assert (second["error"], second["cost"]) == ("not called: Retry-After is past the deadline", 0)
    assert len(server.requests) == 1


async def test_the_concurrency_limit_is_used_and_kept():
    running = peak = 0
    full = asyncio.Event()

    async def slow(_):
        nonlocal running, peak
        peak = max(peak, running := running + 1)
        if running == 3:
            full.set()
        await full.wait()
        await asyncio.sleep(0.01)
        running -= 1
        return web.json_response(SPAM)

    async with stub(slow) as server, Bench(http(server) | {"concurrency": 3}) as bench:
        assert [each["label"] for each in await bench.ask_all(range(20))] == ["spam"] * 20
    assert peak == 3


@pytest.mark.parametrize(
    ("options", "header", "value"),
    [({}, "Authorization", f"Bearer {SECRET}"), ({"api_key_header": "X-Key"}, "X-Key", SECRET)],
)
async def test_the_key_comes_from_the_environment(options, header, value, monkeypatch):
    monkeypatch.setenv("VENDOR_KEY", f"{SECRET}\n")
    async with stub(SPAM) as server:
        await ask_once(http(server, api_key_env="VENDOR_KEY", **options))
    assert server.requests[0].headers[header] == value


@pytest.mark.parametrize(
    "reply",
    [
        status(401, f"Incorrect key {SECRET}"),
        status(200, f"<html>{SECRET}"),
        {"label": SECRET},
        {"label": "x" * 260 + SECRET},
        {"probabilities": {SECRET: 1}},
        hang_up,
    ],
)
async def test_no_key_is_published_or_logged(reply, monkeypatch, caplog):
    monkeypatch.setenv("VENDOR_KEY", SECRET)
    async with stub(reply) as server:
        options = {"url": f"{server.address}/?key={SECRET}", "api_key_env": "VENDOR_KEY"}
        answer = await ask_once({"http": options})
    logged = "".join(r.getMessage() for r in caplog.records if r.name.startswith("consensor"))
    assert "1 failed" in logged
    assert SECRET[:6] not in answer["error"] + logged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"api_key_env": "UNSET_KEY"}, "model: the environment variable UNSET_KEY is not set"),
        ({"api_key_env": SECRET}, "api_key_env"),
        ({"url": f"http://me:{SECRET}@host"}, "should hold no password"),
        ({"url": "localhost:8080"}, "starts with http"),
        ({"answers": {"yes": "eggs"}}, "`answers`: .* not a class: eggs"),
        ({"headers": {"X-A": "b\r\nX-C: d"}}, "headers"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(UserError, match=message) as raised:
        Bench({"http": {"url": "http://127.0.0.1", **options}})
    assert SECRET not in str(raised.value)


def tensor(datatype, *data, name="out"):
    return {"name": name, "datatype": datatype, "shape": [1, len(data)], "data": data}


@pytest.mark.parametrize(
    ("classes", "output", "expected"),
    [
        (["ham", "spam"], tensor("BYTES", "spam"), {"label": "spam"}),
        ([0, 1, 2], tensor("INT64", 2), {"label": 2}),
        ([0, 1, 2], tensor("FP64", 1.0), {"label": 1}),
        (["ham", "spam"], tensor("FP32", 0.25), {"score": 0.25}),
        (["a", "b"], tensor("FP32", [0.25, 0.75]), {"probabilities": {"a": 0.25, "b": 0.75}}),
        (
            ["a", "b"],
            tensor("FP32", 0.2, 0.3, 0.5),
            {"error": "there must be a probability for each of 2 classes"},
        ),
    ],
)
async def test_open_inference_outputs(classes, output, expected):
    async with stub({"outputs": [output]}) as server:
        settings = {"open_inference": {"url": server.address, "model": "m"}}
        assert await ask_once(settings, [1, 2], classes=classes) == expected | {"cost": 0}


async def test_open_inference_request():
    inputs = {"text": {"data": "{data.text}"}, "ids": {"data": "{data.ids}", "datatype": "INT64"}}
    options = {"model": "a/b", "version": 2, "inputs": inputs, "output": "label"}
    reply = {"outputs": [tensor("FP32", 0.5), tensor("BYTES", "ham", name="label")]}
    async with stub(reply) as server:
        settings = {"open_inference": {"url": f"{server.address}/gate/", **options}}
        answer = await ask_once(settings, {"text": "hi", "ids": [[1, 2], [3, 4]]})
        ragged = await ask_once(settings, {"text": "hi", "ids": [[1, 2], [3]]})
    assert answer["label"] == "ham"
    assert ragged["error"].startswith("input ids needs")
    (request,) = server.requests
    assert request.path == "/gate/v2/models/a%2Fb/versions/2/infer"
    assert request.body == {
        "inputs": [
            {"name": "text", "shape": [1], "datatype": "BYTES", "data": ["hi"]},
            {"name": "ids", "shape": [1, 2, 2], "datatype": "INT64", "data": [1, 2, 3, 4]},
        ],
        "outputs": [{"name": "label"}],
    }


async def test_a_probe_calls_the_model_only_when_it_is_given_data():
    async with stub(status(405), SPAM, status(403)) as server, Bench(http(server)) as bench:
        assert await probe(bench.settings, "model", "default") == "the server answers"
        assert not server.requests[0].body
        assert '"label":"spam"' in await probe(bench.settings, "model", "default", b'"hi"')
        with pytest.raises(UserError, match="model: HTTP 403"):
            await probe(bench.settings, "model", "default", b'"hi"')
