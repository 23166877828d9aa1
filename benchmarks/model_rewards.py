"""A step of the rewards with models, beside a plain loop over the same models, on two threads.

    CAPMETRICS_TEST_DATA=... python -m benchmarks.model_rewards

A step has 32 MSR-VTT clips with five captions each, none of which either side has seen. Both sides have the features
of the videos and references beforehand.
"""

import statistics
import tempfile
from collections.abc import Callable
from typing import Any

import open_clip
import spacy
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import normalize

from benchmarks.timing import data_folder, print_header, print_row, seconds
from capmetrics_lightning import CLIPEncoder, CLIPScoreReward, MetricReward, Reward
from capmetrics_lightning.encoders.text.encoder import SENTENCE_MODEL
from capmetrics_lightning.encoders.text.entailment import DEFAULT_MODEL
from capmetrics_lightning.metrics.visual.clip_score import SIGLIP_BASE
from tests.support.datasets import msrvtt_test

CLIPS, SAMPLES, STEPS = 32, 5, 3

Loop = Callable[[list[str]], Any]


def siglip_loop(videos: Tensor) -> Loop:
    model, tokenizer = (
        transformers.SiglipModel.from_pretrained(SIGLIP_BASE),
        transformers.AutoTokenizer.from_pretrained(SIGLIP_BASE),
    )

    def step(captions: list[str]) -> Tensor:
        tokens = tokenizer([text.lower() for text in captions], padding="max_length", return_tensors="pt")["input_ids"]
        return (normalize(model.text_model(tokens).pooler_output) * videos).sum(1)

    return step


def clip_loop(videos: Tensor) -> Loop:
    """The default configuration is ViT-B/32. The weights are not the reward's, so only the times compare."""
    model = transformers.CLIPTextModelWithProjection(transformers.CLIPTextConfig()).eval()

    def step(captions: list[str]) -> Tensor:
        tokens = open_clip.tokenize([f"A photo depicts {text}" for text in captions])
        texts = model(tokens[:, : int(tokens.argmax(1).max()) + 1]).text_embeds
        return 2.5 * (normalize(texts) * videos).sum(1).clamp(min=0)

    return step


def fidelity_loop(references: list[list[str]]) -> Loop:
    """Only the passes of Fidelity's three models, with none of its checks or arithmetic."""
    encoder = transformers.AutoModel.from_pretrained(SENTENCE_MODEL)
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(DEFAULT_MODEL)
    tokenize, tokenize_pairs = map(transformers.AutoTokenizer.from_pretrained, (SENTENCE_MODEL, DEFAULT_MODEL))
    parser = spacy.load("en_core_web_sm", exclude=["ner"])

    def vectors(texts: list[str]) -> Tensor:
        inputs = tokenize(texts, padding=True, return_tensors="pt")
        return normalize((encoder(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1))

    known = list(map(vectors, references))

    def step(captions: list[str]) -> Any:
        own = vectors(captions).view(CLIPS, SAMPLES, -1)
        closest = [references[clip][at] for clip in range(CLIPS) for at in (own[clip] @ known[clip].T).argmax(1)]
        pairs = tokenize_pairs(closest, captions, padding=True, return_tensors="pt")
        return classifier(**pairs).logits, list(parser.pipe(captions))

    return step


@torch.no_grad()
def main() -> None:
    torch.set_num_threads(2)
    torch.manual_seed(0)
    _, references = msrvtt_test(data_folder())
    features = load_file(data_folder() / "msrvtt/siglip_frames.safetensors")
    ids, others = sorted(features)[:CLIPS], sorted(set(references) - set(features))
    steps = [[references[name][:SAMPLES] for name in others[step :: STEPS + 1][:CLIPS]] for step in range(STEPS + 1)]

    def compare(case: str, reward: Reward, loop: Loop, *, same_scores: bool = False) -> None:
        ours, theirs, found = [], [], []
        for captions in steps:
            flat = [caption for clip in captions for caption in clip]
            ours.append(seconds(lambda: found.append(reward(captions, ids).flatten().float())))  # noqa: B023 (called at once)
            theirs.append(seconds(lambda: found.append(loop(flat))))  # noqa: B023
            if same_scores:
                torch.testing.assert_close(*found[-2:], atol=1e-4, rtol=0)
        print_row(case, statistics.median(theirs[1:]), statistics.median(ours[1:]))

    def for_each_sample(frames: dict[str, Tensor]) -> Tensor:
        videos = torch.stack([normalize(frames[name].float()).mean(0) for name in ids])
        return normalize(videos).repeat_interleave(SAMPLES, 0)

    print_header("Plain loop")
    narrow = {name: features[name][:, :512] for name in ids}
    with tempfile.TemporaryDirectory() as folder:
        save_file(open_clip.create_model("ViT-B-32-quickgelu").state_dict(), f"{folder}/seeded.safetensors")
        encoder = CLIPEncoder(
            f"ViT-B-32:{folder}/seeded.safetensors", quick_gelu=True, normalization="openai", allow_untrained=True
        )
        reward = CLIPScoreReward(narrow, model=encoder, num_frames=None)
        compare("CLIP-S reward, ViT-B/32", reward, clip_loop(for_each_sample(narrow)))
    reward = CLIPScoreReward(features, model=SIGLIP_BASE, num_frames=None)
    compare("CLIP-S reward, SigLIP", reward, siglip_loop(for_each_sample(features)), same_scores=True)
    clips = {name: references[name] for name in ids}
    compare("`fidelity` reward", MetricReward("fidelity", clips, key="fidelity"), fidelity_loop(list(clips.values())))


if __name__ == "__main__":
    main()
