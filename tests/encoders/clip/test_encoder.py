"""Work is done once, what is cached is never stale, and the user's model is only read."""

import copy
import os
import pickle

import pytest
import torch

from capmetrics_lightning import CLIPEncoder, CLIPScore, EMScore, EMScoreRef, RefCLIPScore, VideoError, VideoSegment
from capmetrics_lightning.video.clips import Clip
from capmetrics_lightning.video.sampling import Sampling
from tests.support.clips import write_clip
from tests.support.samples import arguments, feed, make_samples
from tests.support.tiny_clip import TINY, seeded_clip

SAMPLES = make_samples()
CPU = torch.device("cpu")


def scores(metric, samples=SAMPLES):
    return metric.score(**arguments(samples))[metric.name].tolist()


def near(expected):
    return pytest.approx(expected, abs=1e-5)


def rows(shapes):
    count = sum(shape[0] for shape in shapes)
    shapes.clear()
    return count


@pytest.fixture
def files(tmp_path):
    return [
        {**sample, "videos": write_clip(tmp_path / f"{number}.mp4", 12 + number)}
        for number, sample in enumerate(SAMPLES[:3])
    ]


def test_one_decode_and_one_encode_serve_all_metrics_and_epochs(model, files, seen, monkeypatch):
    decoded, chunks = [], Clip.chunks
    monkeypatch.setattr(Clip, "chunks", lambda clip, *args, **kw: decoded.append(clip) or chunks(clip, *args, **kw))
    metrics = [CLIPScore(model), RefCLIPScore(model), EMScore(model, num_frames=10), EMScoreRef(model, num_frames=10)]
    rows(seen["text_features"])
    for metric in metrics:
        feed(metric, files, 2)
    references = {text for sample in files for text in sample["references"]}
    # Texts are encoded with the prefix and without.
    assert (len(decoded), rows(seen["image_features"]), rows(seen["text_features"])) == (
        3,
        30,
        2 * len(references) + 6,
    )
    for metric in metrics:
        feed(metric, [{**sample, "captions": f"{sample['captions']} again"} for sample in files])
    assert (len(decoded), rows(seen["image_features"]), rows(seen["text_features"])) == (3, 0, 6)


def test_repeats_within_a_call_are_encoded_once_even_without_a_cache(model, seen):
    metric, samples = CLIPScore(CLIPEncoder(model, cache_bytes=0), num_frames=2), make_samples(140)
    repeated = scores(metric, samples * 3)
    assert rows(seen["image_features"]) == 2 * 140
    assert repeated == near(scores(metric, samples) * 3)
    assert rows(seen["image_features"]) == 2 * 140


def test_the_model_sees_full_batches_and_a_common_start_once(model, seen):
    metric = EMScore(CLIPEncoder(model, batch_size=8))
    rows(seen["text_features"])
    lengths = []
    metric.encoder.shared.model.token_embedding.register_forward_pre_hook(lambda _, ids: lengths.append(ids[0].numel()))
    captions = ["dog", "cat " * 40, "cat", "dog", "dog " * 39]
    metric.score(captions, videos=arguments(SAMPLES[:5])["videos"])
    assert [shape[0] for shape in seen["image_features"]] == [8, 7]
    # One start, the words of the two long captions, and four ends.
    assert lengths == [1 + 40 + 39 + 4]


@pytest.mark.parametrize("metric_class", [RefCLIPScore, EMScoreRef])
def test_batches_do_not_matter_without_a_cache(metric_class):
    alone = feed(metric_class(CLIPEncoder(seeded_clip(), cache_bytes=0, batch_size=1)), SAMPLES, 1).report()
    assert list(map(alone.samples[metric_class.registry_name].get, arguments(SAMPLES)["ids"])) == near(
        scores(metric_class(seeded_clip()))
    )


@pytest.mark.parametrize("metric_class", [RefCLIPScore, EMScoreRef])
def test_a_training_steps_settings_neither_leak_in_nor_change(metric_class, model):
    metric, expected = metric_class(model), scores(metric_class(seeded_clip()))
    torch.set_default_dtype(torch.bfloat16)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"), torch.enable_grad(), torch.device("meta"):
            (found,) = metric.score(**arguments(SAMPLES)).values()
            assert torch.is_autocast_enabled("cpu")
        assert (torch.get_default_dtype(), torch.get_float32_matmul_precision()) == (torch.bfloat16, "medium")
        assert torch.backends.cudnn.allow_tf32
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")
    assert (found.tolist(), found.requires_grad) == (expected, False)


def test_features_from_validation_can_be_used_in_training(model):
    metric = CLIPScore(model)
    with torch.inference_mode():
        scores(metric)
    cached = metric.encoder.encode_texts(["A photo depicts "], CPU, per_token=False, lasting=False)[0]
    assert not cached.vectors.is_inference()
    weights = torch.ones(len(SAMPLES), requires_grad=True)
    (weights * metric.score(**arguments(SAMPLES))["clip_score"]).sum().backward()
    assert weights.grad.tolist() == near(scores(metric))


@pytest.mark.cuda
def test_a_backbone_follows_the_metric_and_leaves_the_users_model(model):
    metric = EMScoreRef(model).cuda()
    assert scores(metric) == near(scores(EMScoreRef(seeded_clip())))
    assert next(metric.encoder.shared.model.parameters()).is_cuda
    assert not next(model.parameters()).is_cuda


def test_the_users_model_is_left_as_it_is():
    config = {**TINY, "vision_cfg": {**TINY["vision_cfg"], "patch_dropout": 0.5}}
    model = seeded_clip(config=config).bfloat16().train()
    assert scores(CLIPScore(model)) == near(scores(CLIPScore(seeded_clip().bfloat16().float())))
    assert all(layer.training for layer in model.modules())
    assert {(weights.dtype, weights.requires_grad) for weights in model.parameters()} == {(torch.bfloat16, True)}


@pytest.mark.parametrize("weights", ["visual.proj", "token_embedding.weight"])
def test_scores_and_signature_follow_the_users_weights(weights, model, tmp_path):
    metric = RefCLIPScore(CLIPEncoder(model, cache_dir=tmp_path))
    before = metric.evaluate(**arguments(SAMPLES))
    # Writing through .data leaves no trace but the values.
    model.get_parameter(weights).data[:, 0].neg_()
    after, fresh = metric.evaluate(**arguments(SAMPLES)), RefCLIPScore(copy.deepcopy(model))
    assert after.corpus != near(before.corpus)
    assert after.corpus == near(fresh.evaluate(**arguments(SAMPLES)).corpus)
    assert after.signature == fresh.evaluate(**arguments(SAMPLES)).signature != before.signature


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_a_copied_module_scores_with_its_own_model(duplicate, model):
    parent = torch.nn.ModuleDict({"clip": model, "metric": CLIPScore(model)})
    twin, before = duplicate(parent), scores(parent.metric)
    twin.clip.load_state_dict(seeded_clip(seed=1).state_dict())
    assert scores(twin.metric) == near(scores(CLIPScore(seeded_clip(seed=1))))
    assert scores(parent.metric) == before


def test_the_cache_tells_apart_segments_samplings_and_rewritten_files(model, tmp_path):
    path, encoder = write_clip(tmp_path / "clip.mp4", 20), CLIPEncoder(model, cache_dir=tmp_path / "cache")

    def score(video, **options):
        return CLIPScore(encoder, **options).score(["a dog"], videos=[video])["clip_score"].item()

    found = [score(path), score(path, middle=True), score(path, fps=1), score(VideoSegment(path, 0, 1))]
    os.utime(write_clip(path, 30), ns=(0, 0))
    assert len({*found, score(path)}) == 5


def test_a_folder_spares_the_next_run_its_videos(files, seen, tmp_path):
    def run(model):
        return scores(CLIPScore(CLIPEncoder(model, cache_dir=tmp_path / "cache")), files), rows(seen["image_features"])

    first, frames = run(seeded_clip())
    assert (frames, run(seeded_clip())) == (30, (first, 0))
    damaged = next((tmp_path / "cache").rglob("*.safetensors"))
    damaged.write_bytes(damaged.read_bytes()[:-4] + b"oops")
    with pytest.warns(UserWarning, match="damaged"):
        assert run(seeded_clip()) == (near(first), 10)
    assert run(seeded_clip()) == (near(first), 0)
    # The weights are the same, so only the configuration tells these apart.
    assert run(seeded_clip(config={**TINY, "vision_cfg": {**TINY["vision_cfg"], "head_width": 8}}))[1] == 30
    assert run(seeded_clip(config={**TINY, "quick_gelu": False}))[1] == 30


def test_a_folder_is_filled_even_if_another_metric_came_first(model, tmp_path):
    scores(CLIPScore(model))
    scores(CLIPScore(CLIPEncoder(model, cache_dir=tmp_path)))
    assert len(list(tmp_path.rglob("*.safetensors"))) == len(SAMPLES)


def test_an_unwritable_folder_is_a_warning(model, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="Cannot write to the feature cache"):
        assert scores(CLIPScore(CLIPEncoder(model, cache_dir=tmp_path / "file"))) == scores(CLIPScore(model))


def report_after_the_weights_are_synchronised(rank):
    model = seeded_clip(seed=rank)
    metric = EMScoreRef(model)
    model.load_state_dict(seeded_clip().state_dict())
    return feed(metric, [SAMPLES[:4], SAMPLES[4:], []][rank]).report()


def test_ranks_that_hold_their_own_models_agree_on_the_signature(three_ranks, model):
    expected = EMScoreRef(model).evaluate(**arguments(SAMPLES))
    for report in three_ranks.run(report_after_the_weights_are_synchronised):
        assert (report.corpus, report.signature) == (near(expected.corpus), expected.signature)


def fill_folder(rank, folder):
    return scores(CLIPScore(CLIPEncoder(seeded_clip(), cache_dir=folder)))


def test_ranks_can_share_a_folder(three_ranks, tmp_path, seen):
    assert three_ranks.run(fill_folder, tmp_path) == [near(fill_folder(0, tmp_path / "alone"))] * 3
    rows(seen["image_features"])
    fill_folder(0, tmp_path)
    assert rows(seen["image_features"]) == 0


class BreaksHalfway(Clip):
    key = "broken"

    def _rgb_frames(self, sampling, backend):
        yield from [torch.zeros(8, 8, 3, dtype=torch.uint8).numpy()] * 40
        raise OSError("it is damaged")


def test_the_frames_before_the_damage_go_to_no_clip(model):
    samples = [SAMPLES[0], {**SAMPLES[1], "videos": BreaksHalfway("sample 1", None)}, SAMPLES[2]]
    with pytest.warns(UserWarning, match="damaged"):
        found = scores(CLIPScore(model, skip_unreadable=True), samples)
    assert found[::2] == near(scores(CLIPScore(seeded_clip()), samples[::2]))
    with pytest.raises(VideoError):
        CLIPEncoder(model).encode_videos([samples[1]["videos"]], Sampling(num_frames=10), CPU, keep_errors=False)


def test_candidates_do_not_push_out_videos_and_references(model, seen):
    metric = RefCLIPScore(CLIPEncoder(model, cache_bytes=100_000))
    scores(metric)
    metric.score([f"caption {number}" for number in range(200)], [["a dog"]] * 200, videos=torch.ones(200, 16))
    rows(seen["image_features"]), rows(seen["text_features"])
    scores(metric)
    assert (rows(seen["image_features"]), rows(seen["text_features"])) == (0, len(SAMPLES))
