"""What a step and a validation pass take on a device, beside the same work on the machine's CPU."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import torch

from benchmarks.gpu import made_up
from benchmarks.gpu.checks import default_metrics, training_step
from benchmarks.timing import seconds
from capmetrics_lightning import CIDErDReward, CLIPScoreReward, References
from capmetrics_lightning.scoring.registry import make_metrics

Work = Callable[[], object]
BATCH_SIZE = 64


def median_seconds(work: Work, device: str, repeats: int) -> float:
    """Time the work until the device has finished it, after warming up."""
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    for _ in range(1 + repeats // 10):
        work()
    wait()
    return statistics.median(seconds(lambda: (work(), wait())) for _ in range(repeats))


def cases(device: str, clips: int) -> Iterator[tuple[str, Work, int]]:
    """Yield each case's name, its work on this device, and how often to repeat it."""
    reward, log_probs, tokens, ids = _step_arguments(device, clips)
    yield "CIDEr-D reward, 64 × 6 samples of 20 tokens", partial(reward, tokens, ids), 200
    yield "The same with advantages and loss", partial(training_step, reward, log_probs, tokens, ids), 200

    references = made_up.token_references(32, references=5, longest=511)
    reward, ids = CIDErDReward.from_token_ids(references, made_up.END), list(references)
    tokens = made_up.sampled(references, ids, 16, 512).to(device)
    yield "CIDEr-D reward, 32 × 16 samples of 512 tokens", partial(reward, tokens, ids), 20

    predictions, texts = made_up.text_set(clips)
    ids = list(texts)[:BATCH_SIZE]
    videos = dict(zip(ids, made_up.frames(len(ids)), strict=True))
    clip_reward = CLIPScoreReward(videos, model=made_up.seeded_clip()).to(device)
    captions = [texts[name][: made_up.SAMPLES] for name in ids]
    yield "CLIP reward, 64 × 6, small seeded model, frames cached", partial(clip_reward, captions, ids), 20
    yield f"A later validation pass of {clips:,} clips", partial(_validate, predictions, References(texts), device), 5


def plain_and_compiled_step(device: str) -> tuple[Work, Work]:
    """On a CPU the compiler needs a C++ toolchain."""
    reward, log_probs, tokens, ids = _step_arguments(device, BATCH_SIZE)
    resolved = reward.score_resolved, log_probs, tokens, reward.resolve_ids(ids, device)
    return partial(training_step, *resolved), partial(torch.compile(training_step, fullgraph=True), *resolved)


def _step_arguments(device: str, clips: int) -> tuple[CIDErDReward, torch.Tensor, torch.Tensor, list[str]]:
    references = made_up.token_references(clips)
    reward, ids = CIDErDReward.from_token_ids(references, made_up.END), list(references)[:BATCH_SIZE]
    tokens = made_up.sampled(references, ids, made_up.SAMPLES, made_up.LENGTH).to(device)
    return reward, torch.zeros_like(tokens, dtype=torch.float32), tokens, ids


def _validate(predictions: dict[str, str], references: References, device: str) -> None:
    metrics, ids = [metric.to(device) for metric in make_metrics(default_metrics())], list(predictions)
    for start in range(0, len(ids), BATCH_SIZE):
        batch = ids[start : start + BATCH_SIZE]
        for metric in metrics:
            metric.update([predictions[name] for name in batch], references, ids=batch)
    for metric in metrics:
        metric.compute()
