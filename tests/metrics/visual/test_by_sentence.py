"""Texts that exceed the model's context, read sentence by sentence."""

import pytest
import torch

from capmetrics_lightning import (
    REO,
    CLIPScore,
    CLIPScoreReward,
    EMScore,
    MetricReward,
    RefCLIPScore,
    SigLIPScore,
    TIGEr,
)
from capmetrics_lightning.encoders.clip.model import SharedCLIP
from tests.support.plain_clip import PlainClip, as_images, harmonic, unit
from tests.support.samples import video
from tests.support.tiny_clip import TINY_CLIP, seeded_clip
from tests.support.tiny_siglip import TINY_SIGLIP

SENTENCES = [f"{who} rides a bike on the grass in a kitchen." for who in ("The dog", "A man", "A woman", "Two cats")]
SENTENCES += [sentence.replace("rides a bike", "plays the guitar") for sentence in SENTENCES]
PARAGRAPH, VIDEO = " ".join(SENTENCES), video(0, 0)


def only_score(metric, caption, references=("a dog",)):
    return next(iter(metric.score([caption], [references], videos=[VIDEO]).values())).item()


@pytest.mark.parametrize(("kind", "model"), [(CLIPScore, TINY_CLIP), (SigLIPScore, TINY_SIGLIP)])
def test_a_paragraph_gets_the_mean_of_its_distinct_sentences(kind, model):
    usual, short = kind(model), "a dog runs. two cats ride."
    expected = sum(only_score(usual, sentence) for sentence in SENTENCES) / len(SENTENCES)
    captions = [PARAGRAPH, PARAGRAPH + f" {SENTENCES[0]}" * 9, short]
    report = kind(model, by_sentence=True).evaluate(captions, videos=[VIDEO] * 3)
    found = report.samples[f"{usual.name}_by_sentence"].values()
    assert list(found) == pytest.approx([expected, expected, only_score(usual, short)], abs=1e-6)
    assert report.counts["truncated"] == 0


def test_a_paragraph_equals_itself_as_a_reference():
    alone = only_score(CLIPScore(TINY_CLIP, by_sentence=True), PARAGRAPH)
    found = only_score(RefCLIPScore(TINY_CLIP, by_sentence=True), PARAGRAPH, [PARAGRAPH])
    assert found == pytest.approx(harmonic(alone, 1), abs=1e-6)


def test_emscore_matches_the_words_of_all_sentences():
    plain = PlainClip(seeded_clip())
    frames, rows = plain.frames(as_images(VIDEO)), list(map(plain.tokens, SENTENCES))
    words, end = torch.cat([row[1:-1] for row in rows]), torch.stack([row[-1] for row in rows]).mean(0)
    recall = (torch.cat([words, rows[0][:1], end[None]]) @ frames.T).amax(0).mean()
    expected = (end @ unit(frames.mean(0)) + harmonic((words @ frames.T).amax(1).mean(), recall)) / 2
    found = only_score(EMScore(TINY_CLIP, idf="words", by_sentence=True), PARAGRAPH)
    assert found == pytest.approx(expected.item(), abs=1e-5)


@pytest.mark.parametrize("kind", [TIGEr, REO])
def test_the_grounded_metrics_read_the_end(kind):
    captions = [f"{PARAGRAPH} {ending}" for ending in ("Someone is slicing bread.", "People are on a stage.")]
    with pytest.warns(UserWarning, match="by_sentence=True"):
        assert len({only_score(kind(TINY_CLIP), caption) for caption in captions}) == 1
    assert len({only_score(kind(TINY_CLIP, by_sentence=True), caption) for caption in captions}) == 2


@pytest.mark.parametrize("halves", [("a dog runs " * 20, "two cats ride " * 20), ("狗" * 20, "猫" * 20)])
def test_a_sentence_that_does_not_fit_gets_the_mean_of_its_halves(halves):
    expected = sum(only_score(CLIPScore(TINY_CLIP), half) for half in halves) / 2
    report = CLIPScore(TINY_CLIP, by_sentence=True).evaluate(["".join(halves)], videos=[VIDEO])
    assert (report.corpus["clip_score_by_sentence"], report.counts["truncated"]) == (
        pytest.approx(expected, abs=1e-6),
        0,
    )
    assert report.signature["metrics"]["clip_score_by_sentence"]["revision"] == 2


def test_siglip_score_reads_a_paragraph_whole_under_its_bare_key():
    cutting = SigLIPScore(TINY_SIGLIP, by_sentence=False)
    each = [only_score(cutting, sentence) for sentence in SENTENCES]
    report = SigLIPScore(TINY_SIGLIP).evaluate([PARAGRAPH, SENTENCES[0]], videos=[VIDEO] * 2)
    assert list(report.samples["siglip_score"].values()) == pytest.approx([sum(each) / len(each), each[0]], abs=1e-6)
    assert (report.signature["metrics"]["siglip_score"]["revision"], report.counts["truncated"]) == (2, 0)
    assert cutting.settings["by_sentence"] is False


@pytest.mark.parametrize(("kind", "model"), [(CLIPScore, TINY_CLIP), (SigLIPScore, TINY_SIGLIP)])
def test_the_reward_reads_a_paragraph_whole_and_keeps_its_name(kind, model):
    each = [only_score(kind(model, by_sentence=False), sentence) for sentence in SENTENCES]
    reward = CLIPScoreReward({"a": VIDEO}, model=model)
    assert reward([[PARAGRAPH, SENTENCES[0]]], ["a"])[0].tolist() == pytest.approx(
        [sum(each) / len(each), each[0]], abs=1e-6
    )
    assert (reward.name, reward.signature["revision"]) == (kind.registry_name, 2)


@pytest.mark.parametrize("kind", [RefCLIPScore, TIGEr, REO])
def test_a_metric_reads_whole_as_a_reward_and_is_itself_unchanged(kind):
    metric = kind(TINY_CLIP)
    reward = MetricReward(metric, {"a": ["a dog"]}, videos={"a": VIDEO}, key=metric.result_keys[0])
    assert reward([[PARAGRAPH]], ["a"]).item() == pytest.approx(
        only_score(kind(TINY_CLIP, by_sentence=True), PARAGRAPH), abs=1e-6
    )
    assert metric.evaluate([PARAGRAPH], [["a dog"]], videos=[VIDEO]).counts["truncated"] == 1


def test_texts_that_fit_are_tokenized_once(monkeypatch):
    reward, seen = CLIPScoreReward({"a": VIDEO}, model=TINY_CLIP, prefix=""), []
    tokenize = SharedCLIP.tokenize
    monkeypatch.setattr(SharedCLIP, "tokenize", lambda self, text: seen.append(text) or tokenize(self, text))
    reward([["a caption of this test alone"] * 3], ["a"])
    assert seen == ["a caption of this test alone"]
