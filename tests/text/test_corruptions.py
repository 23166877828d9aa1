import random
from itertools import groupby
from random import Random

import pytest

from capmetrics_lightning.text.corruptions.negatives import (
    PartOfSpeechSwaps,
    drop_words,
    other_clips_caption,
    permute_words,
    repeat_words,
    replace_words,
    shuffle_words,
    spacy_tagger,
)
from tests.support.spacy_models import require_pipeline

TEN = "one two three four five six seven eight nine ten"
TAGS = {"a": "DT", "the": "DT", "red": "JJ", "old": "JJ", "dog": "NN", "cat": "NN", "runs": "VBZ", "sits": "VBZ"}
SWAPS = PartOfSpeechSwaps(["a red dog runs", "the old cat sits"], lambda text: [TAGS[word] for word in text.split()])


def replace(caption, rng):
    return replace_words(caption, ["one", "x", "y"], rng)


def draws(corrupt, caption):
    return [corrupt(caption, Random(seed)) for seed in range(300)]


def places_changed(caption):
    return sum(new != old for new, old in zip(caption.split(), TEN.split(), strict=True))


@pytest.mark.parametrize("corrupt", [replace, permute_words, shuffle_words, repeat_words, drop_words, SWAPS])
def test_the_seed_alone_decides_and_the_caption_always_changes(corrupt):
    before, caption = random.getstate(), "a red dog runs a"
    found = draws(corrupt, caption)
    assert found == draws(corrupt, caption)
    assert random.getstate() == before
    assert len(set(found)) > 2
    assert not {caption, None} & set(found)
    assert corrupt(" ", Random(0)) is None


def test_from_two_to_all_but_one_word_are_replaced():
    found = draws(replace, TEN)
    assert set(map(places_changed, found)) == set(range(2, 10))
    assert {word for caption in found for word in caption.split()} == {*TEN.split(), "x", "y"}


@pytest.mark.parametrize(("corrupt", "most"), [(permute_words, 9), (shuffle_words, 10)])
def test_rearranging_keeps_the_words(corrupt, most):
    found = draws(corrupt, TEN)
    assert all(sorted(caption.split()) == sorted(TEN.split()) for caption in found)
    assert max(map(places_changed, found)) == most


def test_three_of_ten_words_are_repeated_or_dropped():
    for words in map(str.split, draws(repeat_words, TEN)):
        assert (len(words), [word for word, _ in groupby(words)]) == (13, TEN.split())
    for words in map(str.split, draws(drop_words, TEN)):
        assert (len(words), words) == (7, [word for word in TEN.split() if word in words])


def test_what_cannot_be_spoiled_gives_none():
    rng = Random(0)
    assert shuffle_words("dog dog", rng) is permute_words("dog", rng) is drop_words("dog", rng) is None
    assert replace_words("dog", ["dog"], rng) is replace_words("dog", [], rng) is SWAPS("a the", rng) is None
    assert other_clips_caption([["a dog"], ["a dog"]], 0, rng) is None


def test_swaps_stay_within_a_part_of_speech_and_spare_function_words():
    assert set(draws(SWAPS, "a red dog runs")) == {"a old dog runs", "a red cat runs", "a red dog sits"}


def test_another_clips_caption_is_never_one_of_its_own():
    clips = [["a dog", "a pet"], ["a cat", "a pet"], ["a car"]]
    assert {other_clips_caption(clips, 0, Random(seed)) for seed in range(50)} == {"a cat", "a car"}


def test_spacy_gives_one_tag_a_word():
    require_pipeline()
    assert spacy_tagger()("a small dog is running") == ["DT", "JJ", "NN", "VBZ", "VBG"]
