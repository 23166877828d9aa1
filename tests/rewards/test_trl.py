import io
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sentencepiece
import torch

from capmetrics_lightning import (
    CLAIR,
    CaptionScorer,
    CIDErDReward,
    CLIPScoreReward,
    FormatReward,
    InputWarning,
    Judge,
    MetricReward,
    Reward,
    RewardMix,
    TRLReward,
    VerlReward,
)
from tests.support.samples import video
from tests.support.tiny_clip import TINY_CLIP

ROUGE = MetricReward("rouge_l", {"a": ["a dog"], 7: ["cats"]})


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: text,
        lambda text: [{"role": "assistant", "content": text}],
        lambda text: [
            {"role": "assistant", "content": [{"type": "text", "text": text}]},
            {"role": "tool", "content": "x"},
        ],
    ],
)
def test_one_float_a_completion_whatever_else_is_passed(wrap):
    reward = pickle.loads(pickle.dumps(TRLReward(ROUGE, id_column="clip")))
    extras = {"prompts": ["?"] * 3, "completion_ids": [[1]] * 3, "references": [["x"]] * 3, "trainer_state": object()}
    assert reward(completions=list(map(wrap, ["a dog", "cats", "cats"])), clip=["a", "a", 7], **extras) == [1, 0, 1]
    assert reward.__name__ == "rouge_l"


CALL = {"role": "assistant", "tool_calls": [{"type": "function", "function": {"name": "a dog", "arguments": {}}}]}


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        (None, 0),
        ([], 0),
        (CALL, 0),
        ([CALL], 0),
        ([{**CALL, "content": None}, {"role": "tool", "content": "a dog"}], 0),
        ([{"role": "user", "content": "a dog"}], 0),
        ([CALL, {"role": "tool", "content": "cats"}, {"role": "assistant", "content": "a dog"}], 1),
        ([{"role": "model", "content": "a dog"}], 1),
        ({"role": "assistant", "content": "a dog"}, 1),
        (["a", "dog"], 1),
        ([{"role": "assistant", "content": ["a", {"type": "text", "text": "dog"}, {"type": "image"}]}], 1),
        ([{"type": "reasoning", "text": "cats"}, {"type": "text", "text": "a dog"}], 1),
    ],
)
def test_whatever_a_model_completes_has_a_reward(completion, expected):
    assert TRLReward(ROUGE)(completions=[completion, "a dog"], id=["a", "a"]) == [expected, 1]
    assert VerlReward("rouge_l")(solution_str=completion, ground_truth="a dog")["score"] == expected


def test_token_ids_are_not_taken_for_an_empty_completion():
    with pytest.raises(TypeError, match="must be strings"):
        TRLReward(ROUGE)(completions=[[4, 5]], id=["a"])


def test_an_id_beyond_the_vocabulary_is_left_out():
    model = io.BytesIO()
    texts = iter(["a dog", "cats"])
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=texts, model_writer=model, model_type="word", vocab_size=6
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    first, second = pieces.encode("a dog")
    reward = TRLReward(RewardMix({"rouge": ROUGE}, {"rouge": 1}, decode=pieces.decode))
    with pytest.warns(InputWarning, match="does not know the token id 99"):
        assert reward(completions=["", ""], completion_ids=[[first, 6, second], [99]], id=["a", "a"]) == [1, 0]

    class Tokenizer:
        def batch_decode(self, rows, skip_special_tokens):
            return pieces.decode(rows)

    scorer = CaptionScorer({"a": ["a dog"]}, ["rouge_l"], decode=Tokenizer())
    with pytest.warns(InputWarning, match="token id 6"):
        scorer.update([[first, 6, second]], ids=["a"])
    assert scorer.report().captions == {"a": "a dog"}
    with pytest.raises(ZeroDivisionError):
        RewardMix({"rouge": ROUGE}, {"rouge": 1}, decode=lambda rows: 1 / 0)([[[3]]], ["a"])


def test_a_reward_for_token_ids_gets_the_completion_ids():
    reward = TRLReward(CIDErDReward.from_token_ids({"a": [[1, 2, 3]], "b": [[4]]}, eos_id=0))
    assert reward(completions=["", ""], completion_ids=[[1, 2, 3, 0], [4, 0]], id=["a", "a"]) == pytest.approx([10, 0])


def test_videos_come_from_a_column():
    clip, videos = CLIPScoreReward(model=TINY_CLIP), [video(0, 0), video(0, 1)]
    rewards = TRLReward(clip, videos_column="file")(completions=["a dog"] * 2, id=[1, 2], file=videos)
    assert rewards == clip([["a dog"]] * 2, [1, 2], videos=videos).flatten().tolist()


def test_the_parts_of_a_mix_reach_the_logs():
    logged = {}
    reward = TRLReward(RewardMix({"rouge": ROUGE, "length": MetricReward("length")}, {"rouge": 1, "length": 0}))
    assert reward(completions=["a dog", "no"], id=["a", "a"], log_metric=logged.__setitem__) == [1, 0]
    assert logged == {"rewards/mix/rouge": 0.5, "rewards/mix/length": 1.5}


def test_a_missing_column_is_named_with_those_that_came():
    with pytest.raises(ValueError, match=r"needs 'id'.*\['index', 'title'\].*id_column="):
        TRLReward(ROUGE)(completions=["a"], title=["a"], index=[0])
    with pytest.raises(ValueError, match="needs 'name'"):
        TRLReward(ROUGE, id_column="name")(completions=["a"], video_id=["a"])


@pytest.mark.parametrize("name", ["video_id", "Image ID", "vid", "file_name"])
def test_the_ids_are_found_as_in_files(name):
    assert TRLReward(ROUGE)(completions=["a dog"], video=[object()], index=[0], **{name: ["a"]}) == [1]
    assert VerlReward(ROUGE)(solution_str="a dog", extra_info={name: "a", "index": 0})["score"] == 1


def test_a_column_with_gaps_is_not_taken_for_the_ids():
    reward = TRLReward("rouge_l", references_column="references")
    assert reward(["a dog", "no"], references=["a dog", "a cat"], video=["v.mp4", None]) == [1, 0]


GOATS = {"a": ["a goat climbs a ramp"], "b": ["two boys fly kites"]}
THOUGHT = "<think>First I look at the animal, then at what it does, and after that at the things around it.</think>"
RIGHT, WRONG = THOUGHT + "<answer>a goat climbs a ramp</answer>", "<answer>a goat sleeps</answer>"


def test_completions_may_come_by_position():
    assert TRLReward(ROUGE)(["a dog", "rain"], id=["a", "a"], trainer_state=None) == [1, 0]


def test_the_answer_after_reasoning_is_scored():
    reward = TRLReward(CIDErDReward(GOATS))
    assert reward([RIGHT, WRONG], id=["a", "a"]) == pytest.approx([10, 2.158804], abs=1e-6)
    assert reward.signature["clean"] == "CaptionCleaner() revision 2"
    with pytest.raises(ValueError, match="takes token ids"):
        TRLReward(CIDErDReward.from_token_ids({"a": [[1]], "b": [[2]]}, eos_id=0), clean=str.lower)


@pytest.mark.parametrize("ids", [{}, {"id": ["a"] * 5}], ids=["no ids", "one id for different references"])
@pytest.mark.parametrize("reward", ["rouge_l", ROUGE, lambda caption, references: float(caption in references)])
def test_references_come_from_a_column(reward, ids):
    cells = [["rain", "a goat"], "rain", np.array(["a goat"]), '["rain", "a goat"]', "['rain' 'a goat']"]
    assert TRLReward(reward, references_column="truth")(["a goat"] * 5, truth=cells, **ids) == [1, 0, 1, 1, 1]


def test_cider_keeps_the_frequencies_of_training_for_a_column_of_references():
    reward = TRLReward(CIDErDReward(GOATS), references_column="references")
    assert reward([RIGHT, WRONG], references=[GOATS["a"]] * 2) == pytest.approx([10, 2.158804], abs=1e-6)


def words_unless_odd(caption, references):
    return None if caption == "odd" else len(caption.split())


@pytest.mark.filterwarnings("ignore:.*words_unless_odd")
def test_a_sample_without_a_score_gets_no_advantage():
    reward = TRLReward(RewardMix({"words": MetricReward(words_unless_odd, GOATS)}, {"words": 2}))
    with pytest.warns(UserWarning, match="could not score 2 of 4"):
        assert reward(["one", "odd", "one two three", "odd"], id=["a", "a", "a", "b"]) == [2, 4, 6, None]
    assert reward.counts == {"truncated": 0, "unscored": 2}


def test_a_runaway_completion_is_cut_and_counted():
    reward = TRLReward("length")
    with pytest.warns(UserWarning, match="first 100,000 characters"):
        assert reward(["a " * 60_000]) == [50_000]
    assert reward.counts["truncated"] == 1


class Stationary(Reward):
    def __call__(self, captions, ids, *, videos=None):
        return torch.zeros(len(captions), 1)


def test_the_reward_follows_the_trainer_s_device(monkeypatch):
    from accelerate import PartialState

    monkeypatch.setattr(PartialState, "_shared_state", {})
    monkeypatch.setattr("accelerate.state.is_initialized", lambda: True)
    PartialState(cpu=True).device = torch.device("meta")
    for device, expected in ((None, "meta"), ("cpu", "cpu")):
        reward = Stationary("zero", {})
        TRLReward(reward, device=device)(["a"], id=["a"])
        assert reward.device.type == expected


@pytest.mark.parametrize(
    ("options", "good", "bad"),
    [
        ({}, RIGHT, [WRONG, RIGHT + "!", RIGHT + WRONG, THOUGHT + "<answer> </answer>", WRONG + THOUGHT, RIGHT[:-1]]),
        ({"reasoning_tag": None}, f" {WRONG}\n", [f"So: {WRONG}", "a goat"]),
        ({"answer_tag": None}, THOUGHT + "a goat", [THOUGHT, "a goat"]),
        ({"prompt_opens": True}, RIGHT.removeprefix("<think>"), [RIGHT]),
    ],
)
def test_the_format_reward(options, good, bad):
    assert TRLReward(FormatReward(**options))([good, *bad]) == [1] + [0] * len(bad)


def test_the_format_is_judged_before_cleaning_and_the_caption_after():
    mix = RewardMix({"rouge": MetricReward("rouge_l", GOATS), "format": FormatReward()}, {"rouge": 1, "format": 0.5})
    assert TRLReward(mix)([RIGHT, "a goat climbs a ramp"], id=["a", "a"]) == [1.5, 1]
    single = VerlReward(mix)("set", RIGHT, "", {"id": "a", "num_turns": None}, reward_router_address=None)
    assert single == {"score": 1.5, "scored": 1, "rouge": 1, "format": 1}


def test_verl_calls_once_a_sample_from_threads_or_once_a_batch():
    compute_score = pickle.loads(pickle.dumps(VerlReward("rouge_l")))
    truths = [GOATS["a"], "rain"] * 8
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda truth: compute_score(data_source="x", solution_str=RIGHT, ground_truth=truth), truths)
    expected = [{"score": 1, "scored": 1}, {"score": 0, "scored": 1}] * 8
    assert list(results) == expected
    assert compute_score(data_sources=["x"] * 16, solution_strs=[RIGHT] * 16, ground_truths=truths) == expected
    with pytest.raises(ValueError, match=r"needs extra_info\['id'\]"):
        VerlReward(ROUGE)(solution_str="a dog", ground_truth=None)


@pytest.mark.filterwarnings("ignore")
def test_verl_s_threads_wait_for_a_judge_together():
    together = threading.Barrier(4, timeout=20)

    def ask(prompt):
        together.wait()
        return "50"

    mix = RewardMix({"judge": CLAIR(Judge(ask, concurrency=4)), "rouge": "rouge_l"}, {"judge": 1, "rouge": 1})
    reward = VerlReward(mix)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda text: reward(solution_str=text, ground_truth="cats"), ["cats", "a", "b", "c"])
    assert [one["score"] for one in found] == [1.5, 0.5, 0.5, 0.5]


def test_verl_never_gets_nan():
    compute_score = VerlReward(words_unless_odd, unscored=-1)
    assert compute_score("x", "odd", "a") == {"score": -1, "scored": 0}
    batch = compute_score(solution_strs=["odd", "one two"], ground_truths=["a", "a"], extra_infos=[{}, {}])
    assert batch == [{"score": 2, "scored": 0}, {"score": 2, "scored": 1}]
