import random

import numpy as np
import pytest
import torch

from capmetrics_lightning.text.parsing.scene_graphs import pipeline
from tests.support.spacy_models import require_pipeline


def test_a_missing_pipeline_is_named_with_its_command():
    require_pipeline()
    with pytest.raises(ImportError, match="python -m spacy download en_absent"):
        pipeline.installed_version("en_absent")


def test_missing_spacy_is_named_with_its_extra(monkeypatch):
    monkeypatch.setattr(pipeline, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install \"\.\[spice\].*spacy download en_core_web_sm"):
        pipeline.installed_version("en_core_web_sm")


def test_another_version_than_the_signature_names_is_refused():
    require_pipeline()
    with pytest.raises(ValueError, match=r"made with en_core_web_sm 0\.1"):
        pipeline.dependencies("a dog", "en_core_web_sm", "0.1")


def test_it_is_loaded_once_and_leaves_the_random_state_alone():
    def random_state():
        return torch.get_rng_state().tolist(), random.getstate(), repr(np.random.get_state())

    require_pipeline()
    pipeline._load.cache_clear()
    pipeline._trees.clear()
    before, version = random_state(), pipeline.installed_version("en_core_web_sm")
    for text in ("a dog", "a cat"):
        pipeline.dependencies(text, "en_core_web_sm", version)
    assert (random_state(), pipeline._load.cache_info().misses) == (before, 1)


def test_a_batch_gives_the_trees_of_single_captions():
    require_pipeline()
    chance, version = random.Random(0), pipeline.installed_version("en_core_web_sm")
    words = ["a", "man", "dogs", "is", "walks", "cutting", "red", "on", "with", "and", "the", "watch", "in", "."]
    texts = ["", *(" ".join(chance.choices(words, k=chance.randint(1, 20))) for _ in range(100))]
    pipeline._trees.clear()
    alone = [pipeline.dependencies(text, "en_core_web_sm", version) for text in texts]
    pipeline._trees.clear()
    assert pipeline.dependencies_of_each(texts, "en_core_web_sm", version) == alone
    assert alone[0] == []
