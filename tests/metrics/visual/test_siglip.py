"""SigLIP through both libraries, against each library's own calls."""

import json
import os

import open_clip
import pytest
import torch
import transformers
from PIL import Image
from torchvision.transforms.functional import to_tensor

from capmetrics_lightning import (
    REO,
    CLIPEncoder,
    CLIPScore,
    CLIPScoreReward,
    EMScore,
    EMScoreRef,
    FAIEr,
    SigLIPScore,
    TIGEr,
    evaluate,
)
from tests.support.plain_clip import as_images, unit
from tests.support.samples import arguments, make_samples, predictions_and_references
from tests.support.text_models import require_model
from tests.support.tiny_clip import TINY_CLIP
from tests.support.tiny_faier import word_triples
from tests.support.tiny_siglip import CONTEXT, SIZE, TINY_SIGLIP, save_open_clip_siglip, save_siglip

SAMPLES = make_samples(6)
CAPTIONS = [sample["captions"] for sample in SAMPLES]
IMAGES = [as_images(sample["videos"])[0] for sample in SAMPLES]


@torch.no_grad()
def plain_outputs(folder, captions, images, resample=Image.BICUBIC):
    model, tokenizer = (kind.from_pretrained(folder) for kind in (transformers.AutoModel, transformers.AutoTokenizer))
    tokens = tokenizer(list(map(str.lower, captions)), padding="max_length", truncation=True, max_length=CONTEXT)
    pixels = torch.stack([2 * to_tensor(image.resize((SIZE, SIZE), resample)) - 1 for image in images])
    return model, model(input_ids=torch.tensor(tokens["input_ids"]), pixel_values=pixels)


def scores(model, captions=CAPTIONS, **options):
    return SigLIPScore(model, **options).score(captions, videos=IMAGES)["siglip_score"].tolist()


@pytest.mark.parametrize("resample", [Image.BILINEAR, Image.BICUBIC])
def test_the_score_is_the_plain_cosine_of_transformers(tmp_path, resample):
    captions = [*CAPTIONS[:-1], "the dog runs " * 20]
    model, plain = plain_outputs(save_siglip(tmp_path, int(resample)), captions, IMAGES, resample)
    expected = (plain.text_embeds * plain.image_embeds).sum(1).tolist()
    assert min(expected) < 0
    with pytest.warns(UserWarning, match=f"context of {CONTEXT} tokens.*by_sentence=True"):
        assert (
            scores(tmp_path, captions, by_sentence=False)
            == scores(model, captions, by_sentence=False)
            == pytest.approx(expected, abs=1e-5)
        )


def test_the_score_is_the_plain_cosine_of_open_clip(tmp_path):
    name = f"local-dir:{save_open_clip_siglip(tmp_path)}"
    (model, prepare), tokenizer = open_clip.create_model_from_pretrained(name), open_clip.get_tokenizer(name)
    images = model.encode_image(torch.stack(list(map(prepare, IMAGES))), normalize=True)
    expected = (model.encode_text(tokenizer(CAPTIONS), normalize=True) * images).sum(1).tolist()
    for form in (tmp_path, CLIPEncoder(model, tokenizer=tokenizer)):
        assert scores(form) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(ValueError, match="needs its own tokenizer"):
        SigLIPScore(model)
    open_clip.set_model_preprocess_cfg(model, {**model.visual.preprocess_cfg, "resize_mode": "shortest"})
    with pytest.raises(ValueError, match="resize_mode='squash'"):
        CLIPEncoder(model, tokenizer=open_clip.get_tokenizer(name))


def test_a_wrong_model_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Use CLIPScore"):
        SigLIPScore(TINY_CLIP)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "siglip2"}))
    with pytest.raises(ValueError, match="fixed size of image"):
        SigLIPScore(tmp_path)


def test_special_tokens_in_a_caption_are_dropped():
    assert scores(TINY_SIGLIP, [f"<pad> {caption} </s>" for caption in CAPTIONS]) == scores(TINY_SIGLIP)


def test_emscore_matches_the_words_and_takes_the_sentence_for_start_and_end():
    model, plain = plain_outputs(os.fspath(TINY_SIGLIP), ["the dog runs"], IMAGES[:2])
    words = unit(model.text_model.head(plain.text_model_output.last_hidden_state[0, :3])).detach()
    sentence, frames = plain.text_embeds.double(), plain.image_embeds.double()
    similarities = torch.cat([sentence, words, sentence]) @ frames.T
    # A harmonic mean has no meaning for the negative cosines that are usual under SigLIP.
    fine = (similarities.amax(1).mean() + similarities.amax(0).mean()) / 2
    expected = (sentence[0] @ unit(frames.mean(0)) + fine) / 2
    found = EMScore(TINY_SIGLIP, idf="uniform").score(["the dog runs"], videos=[plain.image_embeds])
    assert found["emscore_siglip"].item() == pytest.approx(expected.item(), abs=1e-5)


def test_the_other_metrics_name_the_model_in_their_keys(tmp_path):
    (predictions, references), videos = predictions_and_references(SAMPLES), arguments(SAMPLES)["videos"]
    videos = dict(zip(predictions, videos, strict=True))
    fitted = FAIEr(model=TINY_SIGLIP, parser=word_triples, width=8).fit(references, videos=videos, epochs=1)
    fitted.save(tmp_path / "faier")
    metrics = [kind(TINY_SIGLIP) for kind in (CLIPScore, EMScoreRef, TIGEr, REO)]
    metrics.append(FAIEr.load(tmp_path / "faier", parser=word_triples))
    corpus = evaluate(predictions, references, metrics, videos=videos).corpus
    parts = [f"reo_siglip_{part}" for part in ("relevance", "extraness", "omission")]
    assert list(corpus) == ["clip_score_siglip", "emscore_ref_siglip", "tiger_siglip", *parts, "faier_siglip_retrained"]
    assert corpus[fitted.name] == evaluate(predictions, references, [fitted], videos=videos).corpus[fitted.name]


def test_the_reward_is_not_clipped():
    reward = CLIPScoreReward(dict(enumerate(IMAGES)), model=TINY_SIGLIP)
    assert reward([[caption] for caption in CAPTIONS], range(6)).flatten().tolist() == scores(TINY_SIGLIP)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google/siglip-base-patch16-224", "google/siglip2-base-patch16-224"])
def test_real_weights_give_the_cosine_of_their_own_processor(data, name):
    files = sorted(data.glob("images/tiny_coco/val2017/*.jpg"))[:4]
    captions = ["A man's kitchen, with 2 black-and-white pots!", "", "Zwei Hunde im Café 狗", "a dog runs. " * 30]
    processor = transformers.AutoProcessor.from_pretrained(require_model(name), use_fast=False)
    images, texts = [Image.open(file).convert("RGB") for file in files], [text.lower() for text in captions]
    inputs = processor(text=texts, images=images, padding="max_length", truncation=True, max_length=64)
    with torch.no_grad():
        plain = transformers.AutoModel.from_pretrained(name)(**inputs.convert_to_tensors("pt"))
    found = SigLIPScore(name).score(captions, videos=files)["siglip_score"]
    assert found.tolist() == pytest.approx((plain.text_embeds * plain.image_embeds).sum(1).tolist(), abs=1e-4)
