"""How long a backbone stays loaded and where, and that it loads whole in a sharded job."""

import copy
import gc
import os
import pickle
import weakref
from unittest import mock

import pytest
import torch

from capmetrics_lightning import BERTScore, CLIPEncoder, CLIPScore, TIGEr, clear_caches, set_cache_limit
from capmetrics_lightning.encoders.isolation import plain_float32
from capmetrics_lightning.encoders.shared_model import SharedModel
from tests.support.samples import arguments, make_samples
from tests.support.text_models import save_tiny_model
from tests.support.tiny_clip import save_open_clip, seeded_clip

BATCH = arguments(make_samples(4))


def test_the_last_named_model_stays_loaded_until_the_caches_are_cleared(tmp_path):
    folder = save_open_clip(seeded_clip(), tmp_path)
    backbone = weakref.ref(CLIPScore(folder).encoder.shared)
    gc.collect()
    metric = CLIPScore(folder)
    assert metric.encoder.shared is backbone()
    before = metric.evaluate(**BATCH)
    assert len(backbone().features._lasting) == len(backbone().features._candidates) == 4
    clear_caches()
    assert len(backbone().features._lasting) == len(backbone().features._candidates) == 0
    assert metric.evaluate(**BATCH) == before
    del metric
    gc.collect()
    assert backbone() is None


def test_all_encoders_of_a_changed_model_move_to_one_new_copy():
    model = seeded_clip()
    first, second, regions = CLIPEncoder(model), CLIPEncoder(model, batch_size=1), TIGEr(model).encoder
    before = weakref.ref(first.shared)
    model.load_state_dict(seeded_clip(seed=1).state_dict())
    first.refresh()
    assert before() is None
    assert first.shared is second.shared is regions.shared


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_regions_follow_the_model_that_is_copied_with_them(duplicate):
    model = seeded_clip()
    parent = torch.nn.ModuleDict({"clip": model, "metric": TIGEr(model)})
    twin, before = duplicate(parent), parent.metric.evaluate(**BATCH)
    twin.clip.load_state_dict(seeded_clip(seed=1).state_dict())
    assert twin.metric.evaluate(**BATCH) == TIGEr(seeded_clip(seed=1)).evaluate(**BATCH) != before
    assert parent.metric.evaluate(**BATCH) == before


def test_an_encoder_is_pickled_without_weights_and_features(tmp_path):
    encoder = CLIPEncoder(save_open_clip(seeded_clip(), tmp_path))
    CLIPScore(encoder).score(**BATCH)
    pickled = pickle.dumps(encoder)
    assert len(pickled) < 2000
    assert pickle.loads(pickled).shared is copy.deepcopy(encoder).shared is encoder.shared


def test_features_obey_the_shared_limit():
    metric = CLIPScore(seeded_clip())
    set_cache_limit(0)
    try:
        limited = metric.evaluate(**BATCH)
        assert len(metric.encoder.shared.features._lasting) == 0
    finally:
        set_cache_limit(None)
    assert limited == metric.evaluate(**BATCH)


def test_a_backbone_goes_back_to_the_host_with_its_last_metric(tmp_path, monkeypatch):
    first = CLIPScore(save_open_clip(seeded_clip(), tmp_path))
    second, backbone, moves = pickle.loads(pickle.dumps(first)), first.encoder.shared, []
    assert second.encoder.shared is backbone
    monkeypatch.setattr(backbone, "device", torch.device("cuda"))
    monkeypatch.setattr(SharedModel, "_move_to", lambda moved, device: moved is backbone and moves.append(device.type))
    del first
    gc.collect()
    assert moves == []
    del second
    gc.collect()
    assert moves == ["cpu"]


@pytest.mark.cuda
def test_a_backbone_leaves_the_gpu_with_its_last_metric(tmp_path):
    metric = CLIPScore(save_open_clip(seeded_clip(), tmp_path)).cuda()
    before, model = metric.evaluate(**BATCH).corpus, metric.encoder.shared.model
    assert next(model.parameters()).is_cuda
    del metric
    gc.collect()
    assert {weights.device.type for weights in (*model.parameters(), *model.buffers())} == {"cpu"}
    assert CLIPScore(tmp_path).evaluate(**BATCH).corpus == pytest.approx(before, abs=1e-5)


def test_a_pickled_metric_refuses_other_weights(tmp_path):
    pickled = pickle.dumps(BERTScore(save_tiny_model(tmp_path), layer=1))
    save_tiny_model(tmp_path, trained=False)
    with pytest.raises(ValueError, match="untrained"):
        pickle.loads(pickled).score(**BATCH)
    pickled = pickle.dumps(BERTScore(tmp_path, layer=1, allow_untrained=True))
    save_tiny_model(tmp_path)
    with pytest.raises(ValueError, match="have changed since"):
        pickle.loads(pickled).score(**BATCH)


def score_in_an_fsdp_job(rank, folder):
    with mock.patch.dict(os.environ, ACCELERATE_USE_FSDP="true", FSDP_CPU_RAM_EFFICIENT_LOADING="true"):
        report = BERTScore(folder, layer=1).evaluate(**BATCH)
        return report.corpus, report.signature, os.environ["FSDP_CPU_RAM_EFFICIENT_LOADING"]


def test_every_rank_loads_the_weights_where_fsdp_would_load_them_on_the_first(three_ranks, tmp_path):
    expected = BERTScore(save_tiny_model(tmp_path), layer=1).evaluate(**BATCH)
    found = three_ranks.run(score_in_an_fsdp_job, tmp_path)
    assert found == [(pytest.approx(expected.corpus, abs=1e-5), expected.signature, "true")] * 3


def test_zero_3_does_not_partition_a_backbone_and_stays_on_for_the_users_model(tmp_path):
    from transformers.integrations import deepspeed

    folder = save_tiny_model(tmp_path)

    class Stage3(deepspeed.HfDeepSpeedConfig):
        """Needs no DeepSpeed. Without that, a model that was to be partitioned cannot load at all."""

        def __init__(self):
            self.config = {"zero_optimization": {"stage": 3}}
            deepspeed.set_hf_deepspeed_config(self)

        def is_zero3(self):
            return True

    switch = Stage3()
    try:
        metric = BERTScore(folder, layer=1)
        assert deepspeed.deepspeed_config() is switch.config
    finally:
        deepspeed.unset_hf_deepspeed_config()
    assert metric.score(["a dog"], [["a dog"]])["bertscore"].item() == pytest.approx(1)


def test_recurrent_networks_run_without_tf32_too():
    cudnn = torch.backends.cudnn

    def uses_tf32():
        return cudnn.rnn.fp32_precision == "tf32" if hasattr(cudnn, "rnn") else cudnn.allow_tf32

    assert uses_tf32()
    with plain_float32(torch.device("cpu")):
        assert not uses_tf32()
    assert uses_tf32()
