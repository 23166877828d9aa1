"""What paid services do: rate limits, refused fields, private certificates, and answers without an end."""

import ssl
import time
from email.utils import formatdate

import pytest
import trustme

from capmetrics_lightning import CLAIR, ComparisonWarning, Judge, RubricScore, WithheldWarning
from capmetrics_lightning.judge import request_form
from tests.metrics.judged.test_judge import KEY_OF_CLAIR, honest, number_of, run
from tests.support.judges import Server

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"


def refusal(message, status=400):
    return status, {"error": {"message": message}}, {}


def many(judge, count=200):
    return CLAIR(judge).evaluate([f"caption {n % 10} {n}" for n in range(count)], [["a"]] * count)


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (429, lambda: {"Retry-After": "0.3"}),
        (503, lambda: {"Retry-After": "0.3"}),
        (429, lambda: {"retry-after-ms": "300", "Retry-After": "9999"}),
        (429, lambda: {"Retry-After": formatdate(time.time() + 2, usegmt=True)}),
    ],
)
def test_the_pause_that_a_server_asks_for_is_kept(server, judge, status, headers):
    times = []

    def script(body):
        times.append(time.monotonic())
        return honest(body) if times[1:] else (status, {}, headers())

    server.script = script
    assert CLAIR(judge()).score(["caption 1"], [["a"]])[KEY_OF_CLAIR].tolist() == [0.1]
    assert times[1] - times[0] >= 0.3


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "soon"}, {"Retry-After": "nan"}])
def test_a_rate_limit_outlasts_the_retries_and_costs_no_sample(server, judge, headers):
    server.script = lambda body: (429, {}, headers) if 5 < len(server.requests) < 60 else honest(body)
    report = many(judge(), 30)
    assert (report.corpus[KEY_OF_CLAIR], report.counts["skipped"]) == (pytest.approx(0.45), 0)


@pytest.mark.parametrize("answer", [(429, {}, {"Retry-After": "86400"}), refusal("insufficient_quota", 429)])
def test_a_limit_that_will_not_pass_is_not_waited_for(server, judge, answer):
    server.script = lambda body: answer
    with pytest.warns(WithheldWarning, match="answered 429"):
        many(judge(concurrency=1))
    assert len(server.requests) < 10


@pytest.mark.parametrize("start", [HEAD + b"X-Slow: ", HEAD + b"\r\n"], ids=["headers", "body"])
def test_a_request_that_times_out_is_closed(server, judge, start):
    def drip(body):
        yield start
        while not server.released.wait(0.01):
            yield b" "

    server.script = drip
    with pytest.warns(WithheldWarning, match="timeout=1"):
        many(judge(timeout=1, retries=0), 4)
    assert server.requests
    assert all(server.hung_up.acquire(timeout=20) for _ in server.requests)


def test_an_endless_answer_is_cut_off(server, judge):
    def flood(body):
        yield HEAD + b"\r\n"
        yield from [b" " * 2**20] * 200

    server.script = flood
    with pytest.warns(WithheldWarning, match="more than 16 MiB"):
        many(judge(), 1)
    assert server.hung_up.acquire(timeout=20)
    assert len(server.requests) == 1


def reasoning_model(body):
    if "max_tokens" in body:
        return refusal("Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    if body.get("temperature", 1) != 1:
        return refusal("Unsupported value: 'temperature' does not support 0.0 with this model.")
    return honest(body)


@pytest.mark.parametrize(("options", "limit"), [({}, 16_384), ({"max_tokens": 3000}, 3000)])
def test_the_defaults_give_way_to_a_reasoning_model(server, judge, options, limit):
    server.script = reasoning_model
    with pytest.warns(ComparisonWarning, match="refuses temperature 0"):
        assert run(judge(concurrency=1, **options)).corpus[KEY_OF_CLAIR] == pytest.approx(0.45)
    assert len(server.requests) == 12
    assert {**server.requests[-1]["body"], "messages": 0} == {
        "model": "m",
        "max_completion_tokens": limit,
        "messages": 0,
    }


def test_a_request_that_is_refused_for_its_form_is_not_sent_for_every_sample(server, judge, monkeypatch):
    server.script, asked = reasoning_model, judge(temperature=0.5, concurrency=1)
    metric = CLAIR(asked)
    with pytest.warns(UserWarning, match="temperature.* does not support"):
        assert all(metric.score([f"caption {number}"], [["a"]])[KEY_OF_CLAIR].isnan() for number in range(50))
    assert len(server.requests) == 1 + 5
    server.script = honest
    monkeypatch.setattr(request_form, "SECONDS_BETWEEN_REFUSALS", 0)
    assert run(asked).corpus[KEY_OF_CLAIR] == pytest.approx(0.45)


@pytest.mark.parametrize(
    ("message", "first"), [("'max_tokens' or 'max_completion_tokens' is too large for the context", 0), ("no", 1)]
)
def test_samples_that_are_refused_take_no_others_with_them(server, judge, message, first):
    server.script = lambda body: refusal(message) if first <= number_of(body) < 8 else honest(body)
    with pytest.warns(UserWarning, match="leaves out"):
        assert run(judge(concurrency=1), max_failed=0.9).counts_by_metric["clair_own_prompt"]["scored"] == 2 + first
    assert all(request["body"]["max_tokens"] == 1024 for request in server.requests)


@pytest.mark.parametrize("message", ["max_tokens is too large: 32000", 'Unknown name "safety_settings"'])
def test_a_refused_field_is_not_taken_for_the_sample_s_fault(server, judge, message):
    server.script = lambda body: refusal(message)
    with pytest.warns(WithheldWarning):
        many(judge(concurrency=1))
    assert len(server.requests) == 5


def test_a_request_that_no_minute_has_room_for_is_not_waited_for(server, judge):
    server.script = lambda body: honest(body) if number_of(body) else refusal("Request too large for m", 429)
    with pytest.warns(UserWarning, match="leaves out"):
        run(judge())
    assert len(server.requests) == 10


def test_log_probabilities_are_given_up_in_any_spelling(server, judge):
    server.script = lambda body: refusal("Logprobs is not enabled") if "logprobs" in body else '{"score": 4}'
    with pytest.warns(ComparisonWarning, match="no log-probabilities"):
        assert RubricScore(judge(), "It is apt.").evaluate(["a"], [["b"]]).corpus == {"rubric": 0.75}


def test_a_private_certificate_is_trusted_once_it_is_named(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    server = Server(tls)
    server.script = honest
    try:
        with pytest.warns(WithheldWarning, match="(?i)certificate"):
            run(Judge("m", base_url=server.url, cache=False, retries=0))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        assert run(Judge("m", base_url=server.url, cache=False)).corpus[KEY_OF_CLAIR] == pytest.approx(0.45)
    finally:
        server.die()
