import pickle

import pytest
import torch

from capmetrics_lightning import (
    CIDErD,
    CIDErDReward,
    CIDErR,
    CLIPScore,
    CLIPScoreReward,
    DocumentFrequencies,
    FunctionMetric,
    MetricReward,
    RefCLIPScore,
    RewardMix,
)
from capmetrics_lightning.metrics.chance import AboveChanceMetric
from tests.metrics.laws.table import close, every_metric, make
from tests.support.samples import arguments, make_samples, predictions_and_references
from tests.support.tiny_clip import TINY_CLIP

SAMPLES = make_samples()
PREDICTIONS, REFERENCES = predictions_and_references(SAMPLES)
IDS = list(REFERENCES)
VIDEOS = {sample["ids"]: sample["videos"] for sample in SAMPLES}
CAPTIONS = [[PREDICTIONS[name], "a man runs"] for name in IDS]


@every_metric
def test_every_metric_is_a_reward_unless_it_depends_on_the_batch(name):
    metric = make(name)
    key = metric.result_keys[0]
    if name == "dense" or (metric.depends_on_corpus and not isinstance(metric, AboveChanceMetric)):
        with pytest.raises(ValueError, match="would cheat" if name == "dense" else "would change with its batch"):
            MetricReward(metric, {"a": [(0, 1, "a dog")]} if metric.takes_events else REFERENCES, key=key)
        return
    if metric.takes_events:
        reward = pickle.loads(pickle.dumps(MetricReward(metric, {"a": [(0, 10, "a dog")]})))
        assert reward([["0 - 10 seconds, a dog", "a dog"]], ["a"])[0].tolist() == pytest.approx([1, 0])
        return
    reward = pickle.loads(pickle.dumps(MetricReward(metric, REFERENCES, videos=VIDEOS, key=key)))
    sign = -1 if metric.higher_is_better is False or key in metric.lower_is_better else 1
    expected = sign * metric.score(**arguments(SAMPLES))[key]
    assert reward(CAPTIONS, IDS)[:, 0].tolist() == close(name, expected.tolist())


def test_key_chooses_among_several_scores():
    reward = MetricReward("bleu", {"a": ["a b c"]}, key="bleu_2")
    assert reward([["a b x"]], ["a"]).item() == pytest.approx((2 / 3 * 1 / 2) ** 0.5)


def test_fixed_frequencies_make_cider_a_reward():
    reward = MetricReward(CIDErD(frequencies=DocumentFrequencies.build(REFERENCES)), REFERENCES)
    torch.testing.assert_close(reward(CAPTIONS, IDS), CIDErDReward(REFERENCES, append_eos=False)(CAPTIONS, IDS))


@pytest.mark.parametrize("variant", [CIDErD, CIDErR])
def test_a_table_that_does_not_fit_is_refused_before_training(variant):
    of_token_ids = DocumentFrequencies.build({"a": ["1 2 3"], "b": ["4 5 6"]})
    with pytest.raises(ValueError, match="lack most words of the references"):
        MetricReward(variant(frequencies=of_token_ids), REFERENCES)
    split_otherwise = DocumentFrequencies.build(REFERENCES, tokenizer="unicode")
    with pytest.raises(ValueError, match="counted with the tokenizer unicode, but the text is split by ptb"):
        MetricReward(variant(frequencies=split_otherwise), REFERENCES)


def test_mistakes_are_explained():
    with pytest.raises(ValueError, match=r"key must be one of \('bleu_1'"):
        MetricReward("bleu", REFERENCES)
    with pytest.raises(ValueError, match="RougeL needs references"):
        MetricReward("rouge_l")
    with pytest.raises(ValueError, match=r"no references for sample 1 \(id 'other'\)"):
        MetricReward("rouge_l", REFERENCES)(CAPTIONS[:2], [IDS[0], "other"])


@pytest.mark.parametrize(("references", "metric"), [(None, CLIPScore), (REFERENCES, RefCLIPScore)])
def test_clip_s_equals_its_metric_also_inside_a_training_step(references, metric):
    reward = CLIPScoreReward(references=references, model=TINY_CLIP)
    with torch.autocast("cpu", dtype=torch.bfloat16), torch.enable_grad():
        rewards = reward(CAPTIONS, IDS, videos=list(VIDEOS.values()))
    (expected,) = metric(TINY_CLIP).score(**arguments(SAMPLES)).values()
    assert not rewards.requires_grad
    assert rewards[:, 0].tolist() == pytest.approx(expected.tolist(), abs=1e-5)


def test_the_samples_of_a_clip_cost_one_encoding_that_the_metric_shares(monkeypatch):
    metric, encoded = CLIPScore(TINY_CLIP, num_frames=3), []
    original = type(metric.encoder)._encode_clips

    def counting(encoder, clips, *rest):
        encoded.extend(clips)
        return original(encoder, clips, *rest)

    monkeypatch.setattr(type(metric.encoder), "_encode_clips", counting)
    fresh = make_samples(2, seed=77)
    reward = CLIPScoreReward({sample["ids"]: sample["videos"] for sample in fresh}, model=TINY_CLIP, num_frames=3)
    for _ in range(2):
        reward([["a", "b", "c", "d", "e"]] * 2, IDS[:2])
    metric.score(**arguments(fresh))
    assert len(encoded) == 2


def test_a_skipped_clip_gets_no_advantage(tmp_path):
    reward = CLIPScoreReward({**VIDEOS, IDS[0]: tmp_path / "gone.mp4"}, model=TINY_CLIP, skip_unreadable=True)
    with pytest.warns(UserWarning, match="gone.mp4"):
        assert reward(CAPTIONS, IDS)[0].tolist() == [0, 0]


def test_a_sample_without_a_score_gets_the_mean_of_its_clip():
    reward = MetricReward(FunctionMetric(lambda caption: len(caption) or None, higher_is_better=False))
    assert reward([["a", "", "a dog"], ["", "", ""]], ["x", "y"]).tolist() == [[-1, -3, -5], [0, 0, 0]]


def test_a_mix_weighs_its_parts_by_name():
    rewards = {"rouge": MetricReward("rouge_l", {"a": ["a dog"]}), "length": MetricReward("length")}
    mix = RewardMix(rewards, {"length": -0.25, "rouge": 2})
    parts = {name: values.tolist() for name, values in mix.parts([["a dog", "no"]], ["a"]).items()}
    assert parts == {"total": [[1.5, -0.25]], "rouge": [[1, 0]], "length": [[2, 1]]}
    assert mix.signature["length"] == {"weight": -0.25, "reward": rewards["length"].signature}


def test_a_mix_decodes_token_ids_for_the_parts_that_take_text():
    cider = CIDErDReward.from_token_ids({"a": [[1, 2, 3]], "b": [[4]]}, eos_id=0)
    rewards, weights = {"cider": cider, "length": MetricReward("length")}, {"cider": 1, "length": 1}
    tokens = torch.tensor([[[1, 2, 3, 0], [5, 0, 0, 0]]])
    mix = RewardMix(rewards, weights, decode=lambda rows: ["word " * row.index(0) for row in rows])
    assert mix(tokens, ["a"]).tolist() == [pytest.approx([13, 1])]
    with pytest.raises(ValueError, match="Pass decode="):
        RewardMix(rewards, weights)


@pytest.mark.parametrize("weights", [{"other": 1}, [1], {"length": float("nan")}])
def test_weights_must_match_the_parts(weights):
    with pytest.raises(ValueError, match=r"finite number for each of \['length'\]"):
        RewardMix({"length": MetricReward("length")}, weights)


def reward_on_one_rank(rank):
    parts = {"cider": CIDErDReward(REFERENCES), "rouge": MetricReward("rouge_l", REFERENCES)}
    return RewardMix(parts, {"cider": 1, "rouge": 1})(CAPTIONS, IDS).tolist() if rank == 1 else None


def test_a_reward_waits_for_no_other_rank(three_ranks):
    assert three_ranks.run(reward_on_one_rank) == [None, reward_on_one_rank(1), None]


@pytest.mark.filterwarnings("ignore:.*(cannot rank|reward rouge_l)")
def test_a_runaway_caption_is_cut_counted_and_warned_of_once():
    rouge, letters = MetricReward("rouge_l", {"a": ["a dog"], "b": ["a cat"]}), MetricReward(len)
    parts = {"rouge": rouge, "letters": letters, "cider": CIDErDReward({"a": ["a dog"], "b": ["a cat"]})}
    mix = RewardMix(parts, {"rouge": 0, "letters": 1, "cider": 0})
    with pytest.warns(UserWarning, match="The reward len scores only the first 100,000 characters") as caught:
        rewards = [mix([["a dog " * 20_000, "a dog " * 4_000]], ["a"]).tolist() for _ in range(2)]
    assert rewards == [[[100_000, 24_000]]] * 2
    assert (letters.truncated, sum("reward len " in str(warning.message) for warning in caught)) == (2, 1)


def test_inside_a_compiled_step():
    meteor = MetricReward("meteor", {"a": ["a dog runs"]})
    mix = RewardMix({"meteor": meteor}, {"meteor": 2})

    @torch.compile(backend="eager")
    def step(weights, captions):
        return (meteor(captions, ["a"]) + mix(captions, ["a"])) * weights

    for other in ("rain", "snow falls"):
        assert step(torch.ones(2), [["a dog runs", other]]).tolist() == [[3, 0]]
