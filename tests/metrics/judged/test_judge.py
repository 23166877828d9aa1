"""The client, against a server that rate-limits, stalls, returns garbage and dies."""

import html
import json
import logging
import math
import pickle
import threading
from collections import Counter
from urllib.parse import quote

import pytest

from capmetrics_lightning import CLAIR, Judge, evaluate
from tests.support.judges import Server, completion, fields

KEY = "sk-made-up-for-this-test"
KEY_OF_CLAIR = "clair_own_prompt"
CAPTIONS = {f"c{number}": f"caption {number}" for number in range(10)}
REFERENCES = {name: ["a reference"] for name in CAPTIONS}


def number_of(body):
    return int(fields(body["messages"][0]["content"])["Caption"].split()[1])


def honest(body):
    return f'{{"score": {10 * number_of(body)}}}'


def run(judge, **options):
    return evaluate(CAPTIONS, REFERENCES, [CLAIR(judge, **options), "rouge_l"])


@pytest.fixture(autouse=True)
def honest_by_default(server):
    server.script = honest


def test_a_request_and_its_cost(server, judge):
    asked = judge(request_options={"seed": 3})
    assert run(asked).corpus[KEY_OF_CLAIR] == pytest.approx(0.45)
    request = server.requests[0]
    assert request["path"] == "/v1/chat/completions"
    assert {**request["body"], "messages": 0} == {
        "model": "m",
        "temperature": 0,
        "max_tokens": 1024,
        "seed": 3,
        "messages": 0,
    }
    assert str(asked.usage) == "10 requests, 0 cached replies, 70 prompt tokens, 30 completion tokens"


def test_update_returns_while_requests_run_together_within_the_limit(server, judge):
    together, running = threading.Barrier(3, timeout=60), []

    def script(body):
        running.append(1)
        most = len(running)
        together.wait()
        server.released.wait()
        running.pop()
        return f'{{"score": {most}}}'

    server.script, metric = script, CLAIR(judge(concurrency=3))
    for name in list(CAPTIONS)[:9]:
        metric.update([CAPTIONS[name]], REFERENCES, ids=[name])
    assert metric.judge.usage.completion_tokens == 0
    server.released.set()
    assert max(metric.report().samples[KEY_OF_CLAIR].values()) == 0.03


def test_a_reset_drops_what_has_not_been_sent(server, judge):
    server.script = lambda body: server.released.wait() and honest(body)
    metric = CLAIR(judge(concurrency=1))
    metric.update(list(CAPTIONS.values()), REFERENCES, ids=list(CAPTIONS))
    metric.reset()
    server.released.set()
    assert metric.score(["caption 7"], [["another"]])[KEY_OF_CLAIR].tolist() == [0.7]
    assert len(server.requests) <= 2


def test_nothing_is_paid_for_twice(server, judge, tmp_path):
    first, again = run(judge()), judge()
    assert run(again) == first
    assert (again.usage.requests, again.usage.cached) == (0, 10)
    next((tmp_path / "j").rglob("*.json")).write_text('{"version": 1, "te')
    assert run(judge()) == first
    assert len(server.requests) == 11
    for other in (judge("other"), judge(temperature=0.5), judge(request_options={"seed": 1})):
        assert CLAIR(other).score(["caption 1"] * 4, [["a reference"]] * 4)[KEY_OF_CLAIR].tolist() == [0.1] * 4
        assert other.usage.requests == 1


def test_a_function_is_cached_on_disk_only_under_a_name(tmp_path):
    def scores(score, **options):
        return run(Judge(lambda prompt: str(score), **options)).corpus[KEY_OF_CLAIR]

    assert [scores(50), scores(25)] == [0.5, 0.25]
    assert [scores(score, name="ours", cache_dir=tmp_path) for score in (50, 25)] == [0.5, 0.5]


def test_a_cache_that_cannot_be_written_costs_no_score(judge, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="Cannot write the judge's cache"):
        assert KEY_OF_CLAIR in run(judge(cache_dir=tmp_path / "file")).corpus


def test_the_cap_holds_and_a_rerun_goes_on_from_there(server, judge):
    with pytest.warns(UserWarning, match="withheld.*4 of 10.*max_requests=6 is used up"):
        assert KEY_OF_CLAIR not in run(judge(max_requests=6)).corpus
    assert len(server.requests) == 6
    assert run(judge(max_requests=4)).corpus[KEY_OF_CLAIR] == pytest.approx(0.45)


FAULTS = {
    "rate limit": ((429, {"error": "slow down"}, {"Retry-After": "0"}), "answered 429"),
    "server error": ((503, b"<html>busy</html>", {}), "answered 503"),
    "hangs up": (None, "cannot be reached"),
    "not JSON": ((200, b"\xff<html>", {}), "not a chat completion"),
    "no choices": ((200, {"choices": []}, {}), "neither text nor a chat completion"),
    "no text": ((200, completion(None, finish_reason="length"), {}), "cut at max_tokens"),
    "garbage": ("I saw 2 dogs, and \x1b[31m", r"has no score.*\\x1b"),
    "half a body": ((200, b'{"cho', {"Content-Length": 99}), "cannot be reached"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried_and_a_lasting_one_leaves_its_sample_out(server, judge, fault):
    answer, cause = FAULTS[fault]
    tries = Counter()

    def script(body):
        tries[number := number_of(body)] += 1
        return answer if number == 9 or (number < 2 and tries[number] < 3) else honest(body)

    server.script = script
    with pytest.warns(UserWarning, match=f"leaves out.*1 of 10 samples .'c9'.*{cause}"):
        report = run(judge(rate_limit_wait=1))
    assert report.corpus[KEY_OF_CLAIR] == pytest.approx(0.4)
    assert [counts["skipped"] for counts in report.counts_by_metric.values()] == [1, 0]
    server.script = honest
    assert run(again := judge()).corpus[KEY_OF_CLAIR] == pytest.approx(0.45)
    assert again.usage.requests == 1


def test_a_stalled_server_is_given_up_on_with_progress_shown(server, judge, capsys):
    server.script = lambda body: server.released.wait()
    stalled = judge(timeout=0.05, retries=1, concurrency=1, progress=0.02)
    with pytest.warns(UserWarning, match="withheld.*10 of 10.*timeout=0.05"):
        assert list(run(stalled).corpus) == ["rouge_l"]
    assert stalled.usage.requests < 10
    assert "of 10 samples judged; " in capsys.readouterr().err


def test_a_judge_that_was_given_up_on_is_tried_in_the_next_pass(server, judge):
    server.script, asked = lambda body: None, judge(concurrency=1)
    with pytest.warns(UserWarning, match="withheld"):
        run(asked)
    server.script = honest
    assert run(asked).corpus[KEY_OF_CLAIR] == pytest.approx(0.45)


def test_a_server_that_dies_withholds_its_key_alone(server, judge):
    metric = CLAIR(judge())
    metric(list(CAPTIONS.values())[:5], REFERENCES, ids=list(CAPTIONS)[:5])
    server.die()
    metric.update(list(CAPTIONS.values())[5:], REFERENCES, ids=list(CAPTIONS)[5:])
    with pytest.warns(UserWarning, match="withheld.*5 of 10.*cannot be reached.*max_failed=0.1"):
        report, computed = metric.report(), metric.compute()
    assert (report.corpus, report.samples, report.counts["skipped"]) == ({}, {}, 5)
    assert math.isnan(computed)
    assert report.withheld[KEY_OF_CLAIR].startswith("The judge failed on 5 of 10 samples")
    with pytest.warns(UserWarning, match="leaves out"):
        assert run(judge(), max_failed=0.5).corpus[KEY_OF_CLAIR] == pytest.approx(0.2)


def test_a_function_that_raises_or_stalls_fails_its_samples(server):
    with pytest.warns(UserWarning, match="withheld.*ZeroDivisionError"):
        run(lambda prompt: 1 / 0)
    calls = []
    with pytest.warns(UserWarning, match="withheld.*timeout"):
        run(Judge(lambda prompt: calls.append(1) or server.released.wait(), timeout=0.02, retries=0))
    assert len(calls) <= 1


def test_only_the_given_address_is_contacted(server, judge, monkeypatch):
    other = Server()
    for variable in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(variable, other.url.removesuffix("/v1"))
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, KEY)
    monkeypatch.setenv("no_proxy", "")
    server.script = lambda body: (307, {}, {"Location": f"{other.url}/chat/completions"})
    try:
        with pytest.raises(ValueError, match="needs base_url"):
            Judge("m")
        with pytest.warns(UserWarning, match="redirects"):
            run(judge())
    finally:
        other.die()
    assert server.requests
    assert not other.requests
    assert KEY not in repr(server.requests)


def test_the_key_goes_to_the_server_and_nowhere_else(server, judge, tmp_path, caplog, monkeypatch):
    echoes = {0: (400, {"error": f"bad request with {KEY}"}, {}), 1: f'{{"score": 1, "reason": "{KEY}"}}'}
    server.script = lambda body: echoes.get(number_of(body)) or honest(body)
    metric = CLAIR(judge(api_key=KEY))
    caplog.set_level(logging.DEBUG)
    metric.update(list(CAPTIONS.values()), REFERENCES, ids=list(CAPTIONS))
    with pytest.warns(UserWarning, match=r"bad request with \[key\]"):
        metric.report().save(tmp_path / "report.json")
    assert server.requests[0]["headers"]["Authorization"] == f"Bearer {KEY}"
    files = b"".join(path.read_bytes() for path in tmp_path.rglob("*.json"))
    assert KEY.encode() not in files + pickle.dumps(metric) + f"{caplog.text}{vars(metric.judge)}".encode()

    with pytest.warns(UserWarning, match="pickled, which leaves its key behind"):
        pickle.loads(pickle.dumps(metric)).score(["caption 2"], [["new"]])
    monkeypatch.setenv("LAB_KEY", KEY)
    pickled = pickle.dumps(CLAIR(judge(api_key_env="LAB_KEY")))
    assert KEY.encode() not in pickled
    assert pickle.loads(pickled).score(["caption 2"], [["new"]])[KEY_OF_CLAIR].tolist() == [0.2]
    assert server.requests[-1]["headers"]["Authorization"] == f"Bearer {KEY}"


ODD_KEY = 'front/part+"middle"&\\=backpart'
SPELLINGS = {
    "plain": str,
    "JSON": lambda key: json.dumps(key).replace("/", r"\/"),
    "JSON in JSON": lambda key: json.dumps(json.dumps(key).replace("/", r"\/")),
    "code points": lambda key: "".join(f"\\u{ord(letter):04X}" if letter in "/+=&" else letter for letter in key),
    "URL": lambda key: quote(key, safe=""),
    "HTML": lambda key: html.escape(key).replace("/", "&#x2F;").replace("+", "&#43;"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_key_that_is_echoed_with_escapes_is_blanked(server, judge, tmp_path, spelling):
    echo = SPELLINGS[spelling](ODD_KEY)
    verdict = json.dumps({"score": 10, "reason": echo})
    tokens = [(verdict[start : start + 10], {}) for start in range(0, len(verdict), 10)]
    answers = {0: (400, echo.encode(), {}), 1: (200, completion(verdict, tokens), {}), 2: echo}
    server.script = lambda body: answers.get(number_of(body)) or honest(body)
    metric = CLAIR(judge(api_key=ODD_KEY, retries=0), max_failed=0.5)
    metric.update(list(CAPTIONS.values()), REFERENCES, ids=list(CAPTIONS))
    with pytest.warns(UserWarning, match=r"\[key\]") as caught:
        report = metric.report()
    assert "[key]" in report.details["c1"][KEY_OF_CLAIR]
    cached = [json.loads(path.read_text()) for path in tmp_path.rglob("*.json")]
    texts = [reply["text"] + "".join(token for token, _ in reply["tokens"]) for reply in cached]
    assert "backpart" not in f"{texts}{caught[0].message}{vars(report)}{pickle.dumps(metric)}"


def test_a_cached_reply_that_holds_the_key_is_replaced(judge, tmp_path):
    run(judge(api_key=KEY))
    path = next(tmp_path.rglob("*.json"))
    text = json.dumps({"score": 5, "reason": KEY})
    path.write_text(json.dumps({"version": 1, "text": text, "is_cut": False, "tokens": []}))
    assert KEY not in f"{run(judge(api_key=KEY)).details}{path.read_text()}"


def test_ordinary_request_options_are_not_taken_for_keys(judge):
    schema = {"properties": {"key": {"type": "string"}}}
    options = {"prompt_cache_key": "my-experiment", "stop": ["<|endoftext|>"], "response_format": schema}
    assert "my-experiment" in judge(request_options=options).signature["request"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base_url": "127.0.0.1:1/v1"}, "starts with http"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1:1/v1"}, "no password"),
        ({"api_key": f"{KEY}\nmore"}, "one line of ASCII"),
        ({"api_key_env": KEY}, "name of an environment variable"),
        ({"base_url": "http://127.0.0.1:1/openai/deployments/m?api-version=2024-10-21"}, "/openai/v1/"),
        ({"concurrency": 0}, "concurrency must be"),
        ({"request_options": {"stream": True}}, "cannot set stream"),
        ({"request_options": {"user": KEY}}, "must hold no key"),
        ({"request_options": {"extra_body": {"apiKey": "0123456789"}}}, "must hold no key"),
        ({"request_options": {"headers": {"X-Lab": "0123456789"}}}, "must hold no key"),
        ({"request_options": {"tags": ["for 0123456789"]}, "api_key": "0123456789"}, "must hold no key"),
    ],
)
def test_bad_options_are_refused_without_showing_a_key(judge, options, message):
    with pytest.raises(ValueError, match=message) as raised:
        judge(**options)
    assert KEY not in str(raised.value)
