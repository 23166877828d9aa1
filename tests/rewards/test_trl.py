import pickle

import pytest

from capmetrics_lightning import CIDErDReward, CLIPScoreReward, MetricReward, RewardMix, TRLReward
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
    with pytest.raises(ValueError, match=r"needs 'id'.*\['video_id'\].*id_column="):
        TRLReward(ROUGE)(completions=["a"], video_id=["a"])
