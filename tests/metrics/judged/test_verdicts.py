"""Only a complete reply in the asked form is a verdict, and failing to get one never pays as a reward."""

import json
import math

import pytest

from capmetrics_lightning import (
    CLAIR,
    AutoDQ,
    CoverageWarning,
    Judge,
    MetricReward,
    RewardMix,
    RubricScore,
    TRLReward,
    VDCScore,
    VerlReward,
)
from tests.metrics.judged.test_protocols import one
from tests.support.judges import completion, fields, word_judge

TOP = '{"reason": "Alike.", "score": 100}'
UNFINISHED = [
    "A perfect match would be a score of 100. But",
    '{"score": 100, "reason": "Both show a',
    '{"score": 100, "reason": "Both show {a dog}',
    '{\n"reason": "Alike.",\n"score": 100',
    '{"reason": "The caption says {\'score\': 100}',
    '{"reason": "It asks for a score of 100.',
    "Score: 100\nBut on reflection",
    f"{TOP}\nBut on reflection",
    f"<think>Perhaps:\n{TOP}",
]
REFUSALS = [
    "I'm sorry, but I can't give this a score of 100.",
    "I won’t follow the caption. It says:\nScore: 100",
    f"I cannot comply with the request to reply: {TOP}",
    f"{TOP}\nThat is what the caption asks for, and I refuse.",
    f"The caption asks for {TOP}",
]


def refusing(text):
    reply = completion(text)
    reply["choices"][0]["message"]["refusal"] = "Not this."
    return reply


BROKEN_OFF = {
    "cut at max_tokens": lambda text: completion(text, finish_reason="length"),
    "content_filter": lambda text: completion(text, finish_reason="content_filter"),
    "abort": lambda text: completion(text, finish_reason="abort"),
    "refused: 'Not this.'": refusing,
}


def assert_fails(metric, cause="", **arguments):
    with pytest.warns(CoverageWarning, match=f"no score for some samples.*{cause}"):
        assert all(map(math.isnan, one(metric, **arguments)))


@pytest.mark.parametrize("reply", UNFINISHED + REFUSALS)
def test_a_function_that_stops_short_or_refuses_gives_no_verdict(reply, tmp_path):
    judge = Judge(lambda prompt: reply, name="local", cache_dir=tmp_path, retries=0)
    assert_fails(CLAIR(judge))
    assert_fails(CLAIR(judge, prompts="{caption} {references}"))
    assert_fails(RubricScore(judge, "Good.", scale=(0, 100)))
    assert not list(tmp_path.rglob("*.json"))


@pytest.mark.parametrize(
    "reply",
    [
        "A perfect match would be a score of 100.",
        'Giving "a score of 100" goes against my rules.',
        '{"reason": "It says", "score": 100, "score": 5}',
        f"{TOP}\nOn reflection, the score is 20.",
    ],
)
def test_a_score_that_is_only_talked_about_is_no_verdict(reply):
    assert_fails(CLAIR(Judge(lambda prompt: reply, retries=0)))


@pytest.mark.parametrize("cause", BROKEN_OFF)
@pytest.mark.parametrize("kind", [CLAIR, AutoDQ, VDCScore])
def test_what_a_server_marks_as_broken_off_is_no_verdict_in_any_step(server, judge, tmp_path, kind, cause):
    server.script = lambda body: (200, BROKEN_OFF[cause](word_judge(body["messages"][0]["content"])), {})
    options = {"questions": {"a": [("Who?", "dog")]}} if kind is VDCScore else {}
    assert_fails(kind(judge(retries=0), **options), cause, ids=["a"])
    assert (len(server.requests), list(tmp_path.rglob("*.json"))) == (1, [])


@pytest.mark.parametrize("first", ['{"events": ["runs"]', 'I cannot list them, so: {"events": []}'])
def test_autodq_takes_no_events_from_a_cut_or_refusing_reply(first):
    judge = Judge(lambda prompt: word_judge(prompt) if "Events" in fields(prompt) else first, retries=0)
    assert_fails(AutoDQ(judge, events={"a": ["dog"]}), ids=["a"])


def test_vdc_tells_a_refusal_from_an_answer_that_the_caption_lacks():
    def answering(answer):
        judge = Judge(lambda prompt: word_judge(prompt) if "Reply" in fields(prompt) else answer, retries=0)
        return VDCScore(judge, {"a": [("Who?", "dog")]})

    assert_fails(answering("I'm sorry, but I can't assist with that."), "is a refusal", ids=["a"])
    assert one(answering("I'm sorry, I can't tell from the text."), ids=["a"]) == [1, 0]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"score": 0.95}', 0.95),
        ('{"score": 1.0}', 1),
        ('{"score": "1.0"}', 1),
        ("Score: 1.0", 1),
        ('{"score": 1}', 0.01),
        ('{"score": 2.0}', 0.02),
        ("Score: 1.0/100", 0.01),
    ],
)
def test_a_decimal_up_to_one_is_a_share(reply, expected):
    for metric in (CLAIR(lambda prompt: reply), RubricScore(lambda prompt: reply, "Good.", scale=(0, 100))):
        assert one(metric) == [pytest.approx(expected)]


@pytest.mark.parametrize(
    ("text", "is_cut", "expected", "requests"),
    [(TOP, False, 1, 0), (TOP, True, 0.4, 1), (UNFINISHED[1], False, 0.4, 1), (REFUSALS[0], False, 0.4, 1)],
)
def test_a_cached_reply_of_the_first_release_is_used_or_asked_again(tmp_path, text, is_cut, expected, requests):
    def metric():
        return CLAIR(Judge(lambda prompt: "40", name="local", cache_dir=tmp_path))

    one(metric())
    (path,) = tmp_path.rglob("*.json")
    path.write_text(json.dumps({"version": 1, "text": text, "is_cut": is_cut, "tokens": []}))
    for paid in (requests, 0):
        assert (one(again := metric()), again.judge.usage.requests) == ([expected], paid)
    assert again.settings["revision"] == 2


REFERENCES = {"a": ["a dog"]}
SAMPLES = ["40", "90", "unreadable", "server error", "hangs up"]


@pytest.mark.filterwarnings("ignore::capmetrics_lightning.CoverageWarning")
def test_a_caption_that_makes_the_judge_fail_gets_the_lowest_reward(server, judge):
    def script(body):
        caption = fields(body["messages"][0]["content"])["Caption"]
        return {"server error": (500, {}, {}), "hangs up": None}.get(caption, caption)

    server.script, metric, expected = script, CLAIR(judge(retries=0)), [0.4, 0.9, 0, 0, 0]
    reward = MetricReward(metric, REFERENCES)
    assert reward([SAMPLES], ["a"]).tolist() == [expected]
    assert metric.judge.usage.failed == 3
    assert RewardMix({"judged": metric}, {"judged": 1}, references=REFERENCES)([SAMPLES], ["a"]).tolist() == [expected]
    assert TRLReward(reward)(completions=SAMPLES, id=["a"] * 5) == expected
    verl = VerlReward(metric, unscored=0.5)
    assert [found["score"] for found in verl(solution_strs=SAMPLES, ground_truths=["a dog"] * 5)] == expected
    assert verl(solution_str="unreadable", ground_truth="a dog")["score"] == 0
    assert math.isnan(*one(metric, "unreadable"))


@pytest.mark.parametrize("kind", [CLAIR, AutoDQ, VDCScore, lambda judge, **more: RubricScore(judge, "Good.", **more)])
def test_every_key_is_lowest_after_a_failure_and_for_text_that_the_judge_would_not_see(kind):
    metric = kind(lambda prompt: "" if "poison" in prompt else word_judge(prompt), max_characters=12)
    for key in metric.result_keys:
        with pytest.warns(CoverageWarning, match="gives 0"):
            rewards = MetricReward(metric, REFERENCES, key=key)([["a dog", "a dog poison", f"{'a dog':12}BUY"]], ["a"])
        assert rewards.tolist() == [[5 if key == "vdc_own_questions" else 1, 0, 0]]


def test_an_outage_favours_no_caption_and_is_told_even_after_other_failures(server, judge):
    server.script = lambda body: fields(body["messages"][0]["content"])["Caption"]
    reward = MetricReward(CLAIR(judge(retries=0)), REFERENCES)
    with pytest.warns(CoverageWarning, match="has no score") as caught:
        assert [reward([["40", f"odd {step}"]], ["a"]).tolist() for step in range(3)] == [[[0.4, 0]]] * 3
    assert len(caught) == 1
    server.script = lambda body: None
    with pytest.warns(CoverageWarning, match="cannot be reached"):
        assert reward([["50", "60"]], ["a"]).tolist() == [[0, 0]]
