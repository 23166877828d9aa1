"""Killed jobs, more ranks, and several nodes."""

import shutil
import signal
import socket
import sys

import pytest

from capmetrics_lightning import CaptionEvaluator, CLIPScore, Report, evaluate
from tests.callbacks.scripted import PERFECT, REFERENCES, SAMPLES, Scripted, expected_report, loader, make_ddp_trainer
from tests.faults.job import finish_job, run_job, start_job
from tests.support.clips import write_clip
from tests.support.ranks import Ranks
from tests.support.samples import predictions_and_references
from tests.support.tiny_clip import TINY_CLIP

PREDICTIONS = predictions_and_references(SAMPLES)[0]
BEST = {"value": pytest.approx(expected_report(PERFECT).corpus["cider_d"], abs=1e-12), "epoch": 0}


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_job_that_is_killed_during_validation_resumes_with_whole_passes_and_its_best_score(tmp_path):
    job = ["--epochs", 3, "--checkpoint"]
    before, _ = run_job(tmp_path, *job, "--kill-in-epoch", 1, status=-signal.SIGKILL)
    after, _ = run_job(tmp_path, *job)
    assert [one["epoch"] for one in before + after] == [0, 1, 2]
    assert [(one["corpus"], one["best"]) for one in after] == [(expected_report().corpus, BEST)] * 2
    saved = [Report.load(path) for path in sorted(tmp_path.glob("captions/*.report.json"))]
    assert saved == [expected_report(PERFECT), expected_report(), expected_report()]


@pytest.mark.slow
def test_two_nodes_under_torchrun(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    folders = [tmp_path / "node0", tmp_path / "node1"]
    jobs = []
    for node, folder in enumerate(folders):
        folder.mkdir()
        jobs.append(start_job(folder, "--nodes", 2, launcher=[*torchrun, f"--node-rank={node}"]))
    try:
        passes = [finish_job(job)[0] for job in jobs]
    finally:
        for job in jobs:
            job.terminate()
    for node, (_, last) in enumerate(passes):
        assert last == {"epoch": 1, "node": node, "ranks": 2, "corpus": expected_report().corpus, "best": BEST}
    assert [len(list(folder.glob("captions/*"))) for folder in folders] == [4, 0]


def validate(rank, folder, count):
    evaluator = CaptionEvaluator(REFERENCES)
    make_ddp_trainer(folder, evaluator).validate(Scripted(), loader(SAMPLES[:count], batch_size=2), verbose=False)
    return evaluator.last_report


@pytest.fixture(scope="module")
def four_ranks():
    ranks = Ranks(4)
    yield ranks
    ranks.stop()


@pytest.mark.parametrize("group", ["three_ranks", pytest.param("four_ranks", marks=pytest.mark.slow)])
@pytest.mark.parametrize("count", [2, 9, 11])
def test_the_default_metrics_on_more_ranks(request, group, count, tmp_path):
    ranks, alone = request.getfixturevalue(group), evaluate(*predictions_and_references(SAMPLES[:count]))
    for report in ranks.run(validate, tmp_path, count):
        assert (report.corpus, report.samples, report.signature) == (alone.corpus, alone.samples, alone.signature)
        assert report.counts["repeated"] == -count % ranks.size


@pytest.fixture
def videos(tmp_path):
    """A folder in which the clip of the second rank's first sample is cut off."""
    folder = tmp_path / "videos"
    folder.mkdir()
    clip = write_clip(tmp_path / "clip.mp4", frames=6)
    for name in PREDICTIONS:
        shutil.copy(clip, folder / f"{name}.mp4")
    (folder / "clip-1-é.mp4").write_bytes(clip.read_bytes()[:200])
    return folder


def validate_on_videos(rank, videos, skip):
    evaluator = CaptionEvaluator(REFERENCES, ["rouge_l", CLIPScore(TINY_CLIP, skip_unreadable=skip)], videos=videos)
    try:
        make_ddp_trainer(videos.parent, evaluator).validate(Scripted(), loader(batch_size=2), verbose=False)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return evaluator.last_report


def test_a_video_that_one_rank_cannot_read_stops_all_and_is_named(three_ranks, videos):
    errors = three_ranks.run(validate_on_videos, videos, False)
    assert errors[1].startswith("VideoError")
    assert "clip-1-é.mp4" in errors[1]
    assert errors[0] == errors[2] == f"RuntimeError: Caption evaluation failed on rank 1. {errors[1]}"
    assert not list(videos.parent.glob("captions/*"))


def test_a_video_that_one_rank_skips_is_counted_on_all(three_ranks, videos):
    readable = {name: caption for name, caption in PREDICTIONS.items() if name != "clip-1-é"}
    expected = CLIPScore(TINY_CLIP).evaluate(list(readable.values()), ids=list(readable), videos=videos).corpus
    expected["rouge_l"] = expected_report().corpus["rouge_l"]
    for report in three_ranks.run(validate_on_videos, videos, True):
        assert report.corpus == pytest.approx(expected, abs=1e-5)
        assert report.counts["skipped"] == 1
