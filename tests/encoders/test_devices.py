"""Frames and embeddings stay on their device, and a batch waits for it a fixed number of times."""

import warnings

import numpy as np
import pytest
import torch
from PIL import Image

from capmetrics_lightning import REO, CLIPEncoder, CLIPScoreReward, TIGEr
from capmetrics_lightning.encoders.pixels import Pixels, resize_like_pillow
from capmetrics_lightning.kernels import grounding
from capmetrics_lightning.support.transfer import CPU, block_sums, content_keys, moved
from capmetrics_lightning.video.clips import FramesClip
from capmetrics_lightning.video.sampling import Sampling
from tests.metrics.laws.table import close, make
from tests.support.samples import arguments, make_samples
from tests.support.tiny_clip import seeded_clip

META = torch.device("meta")


def noise(*shape):
    return torch.from_numpy(np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8))


def waits(work):
    """Count how often CUDA is waited for, blocking copies to it included."""
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            work()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return [f"{found.filename}:{found.lineno}" for found in caught if "synchronizing CUDA" in str(found.message)]


def test_tensors_travel_together_and_keep_their_order_and_shapes():
    there = torch.ones(2, device=META)
    found = moved([torch.ones(2, 3), there, torch.ones((), dtype=torch.int64), torch.ones(4)], META)
    assert [(tuple(one.shape), one.is_meta) for one in found] == [
        ((2, 3), True),
        ((2,), True),
        ((), True),
        ((4,), True),
    ]
    assert found[1] is there
    assert found[3].storage_offset() == 6


def test_block_sums_notice_any_bit_and_any_exchange():
    frames = noise(3, 3, 101, 103)
    variants = [frames, frames.flip(0), frames.flip(3), frames.roll(4), torch.zeros_like(frames)]
    for place in (0, 3, 65535, 65536, frames.numel() - 1):
        for bit in (1, 128):
            variants.append(frames.clone())
            variants[-1].view(-1)[place] ^= bit
    assert len({str(block_sums(variant).tolist()) for variant in variants}) == len(variants)
    assert torch.equal(block_sums(frames), block_sums(frames.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)))
    assert torch.equal(block_sums(frames[1]), block_sums(frames[1].clone()))
    assert len(set(content_keys([frames, frames.clone(), frames.view(3, 3, 103, 101)]))) == 2


@pytest.mark.parametrize("size", [(32, 48), (61, 200), (130, 90)])
def test_the_resize_for_devices_gives_pillows_pixels(size):
    frame = noise(3, 61, 90)
    expected = np.array(Image.fromarray(frame.permute(1, 2, 0).numpy()).resize(size[::-1], Image.BICUBIC))
    assert np.array_equal(resize_like_pillow(frame[None], size, size, CPU)[0].permute(1, 2, 0), expected)


def test_frames_are_sampled_and_resized_without_being_read():
    # A tensor on the meta device has no values, so reading it raises.
    clip = FramesClip(None, noise(9, 3, 40, 50).to(META), is_still=False)
    first, second = clip.chunks(Sampling(num_frames=5), chunk_frames=3)
    assert (first.shape, second.shape) == ((3, 3, 40, 50), (2, 3, 40, 50))
    assert CLIPEncoder(seeded_clip()).shared.processor.crop(first, META).shape == (3, 3, 32, 32)
    assert Pixels(32, Image.BICUBIC, (), ()).resize(first[0], 32, 64).is_meta
    assert block_sums(clip.frames).shape == (1, 2)


def test_groundings_are_compared_without_being_read():
    regions = torch.ones(5, 8, dtype=torch.float64, device=META)
    contexts = grounding.context_vectors(regions, [torch.ones(3, 8), torch.ones(2, 8)])
    for metric in (TIGEr(words={"a": torch.ones(1, 8)}), REO(words={"a": torch.ones(1, 8)}, with_references=True)):
        scores, is_uniform = metric._compare(regions, contexts[0], contexts[1:])
        assert (scores.shape, is_uniform.shape) == ((len(metric.result_keys),), ())


@pytest.mark.cuda
@pytest.mark.parametrize("kind", ["frames", "embeddings"])
def test_a_cached_reward_step_waits_next_to_never(kind):
    reward, ids = CLIPScoreReward(model=seeded_clip(), num_frames=8).to("cuda"), list(range(32))
    videos = noise(32, 8, 3, 40, 48) if kind == "frames" else noise(32, 16, 16) - 127.5
    on_gpu, captions = videos.cuda(), [[f"a dog {clip}", f"a cat {clip}"] for clip in ids]
    reward([["a dog"]] * 32, ids, videos=on_gpu)
    # The videos' checks.
    assert len(found := waits(lambda: reward(captions, ids, videos=on_gpu))) <= 1, found
    expected = CLIPScoreReward(model=seeded_clip(), num_frames=8)(captions, ids, videos=videos)
    torch.testing.assert_close(reward(captions, ids, videos=on_gpu).cpu(), expected, atol=1e-5, rtol=0)


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["ref_clip_score", "emscore_ref", "tiger", "reo", "vilbertscore", "umic", "leic"])
def test_frames_on_a_gpu_give_the_same_scores_and_waits_do_not_grow_with_the_batch(name):
    metric, counts = make(name).cuda(), []
    for size in (4, 16):
        batch = arguments(make_samples(size, seed=7))
        on_gpu = {**batch, "videos": [torch.from_numpy(video).cuda() for video in batch["videos"]]}
        corpus = metric.evaluate(**on_gpu).corpus
        counts.append(waits(lambda on_gpu=on_gpu: metric.update(**on_gpu)))
    assert len(counts[1]) <= len(counts[0]) + 1, counts
    assert corpus == close(name, make(name).evaluate(**batch).corpus)
