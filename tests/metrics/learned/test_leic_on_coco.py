"""Image-free LEIC on real captions. Run with ``-m slow -s`` to see the figures of docs/region-metrics.md."""

import sys
from random import Random

import pytest

from capmetrics_lightning import LEIC, References
from capmetrics_lightning.metrics.learned.leic_network import MOST_WORDS, frequent_words, words_of
from capmetrics_lightning.text import corruptions
from tests.support.word_vectors import require_spacy_vectors


@pytest.mark.slow
@pytest.mark.timeout(7200)
def test_it_separates_held_out_human_captions_from_corrupted_ones(data, tmp_path):
    require_spacy_vectors()
    references = References.load(data / "coco/karpathy_ref.json")
    candidates = References.load(data / "coco/karpathy_cand.json")
    rng = Random(0)
    ids = rng.sample(sorted(references), len(references))
    held_out, training = ids[:1000], {name: references[name] for name in ids[1000:]}
    metric = LEIC(image_free=True, width=128).fit(training, epochs=8, on_epoch=print)
    metric.save(tmp_path / "leic.safetensors")

    # An image's first candidate is a human caption that is not among its references.
    human = [" ".join(words_of(candidates[name][0])[:MOST_WORDS]) for name in held_out]
    vocabulary = frequent_words(text for clip in training.values() for text in clip)
    clips = [[caption] for caption in human]
    wrong = {
        "replaced": [corruptions.replace_words(caption, vocabulary, rng) for caption in human],
        "permuted": [corruptions.permute_words(caption, rng) for caption in human],
        "another image's": [corruptions.other_clips_caption(clips, number, rng) for number in range(len(human))],
        "repeated": [corruptions.repeat_words(caption, rng) for caption in human],
        "dropped": [corruptions.drop_words(caption, rng) for caption in human],
    }
    right, rates = metric.score(human, references, ids=held_out)[metric.name], {}
    sys.stdout.write(f"\nhuman: mean {right.mean():.3f}, above one half {(right > 0.5).double().mean():.3f}\n")
    for kind, captions in wrong.items():
        scores = metric.score(captions, references, ids=held_out)[metric.name]
        rates[kind] = (right > scores).double().mean().item()
        sys.stdout.write(f"{kind}: mean {scores.mean():.3f}, below the human caption {rates[kind]:.3f}\n")
    assert min(rates["replaced"], rates["permuted"]) > 0.9
    assert rates["another image's"] > 0.75
