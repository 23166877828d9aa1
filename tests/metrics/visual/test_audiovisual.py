"""AudioVisualScore: its arithmetic by hand, and its way from files to reports with tiny seeded models."""

import math
import pickle
import warnings
from unittest import mock

import av
import lightning.pytorch as pl
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from capmetrics_lightning import (
    AudioVisualScore,
    CaptionEvaluator,
    CLIPEncoder,
    MetricReward,
    VideoError,
    VideoSegment,
    clear_caches,
)
from capmetrics_lightning.data.events import Event
from capmetrics_lightning.encoders.whisper import SpeechEncoder
from capmetrics_lightning.metrics.visual import audiovisual_support
from capmetrics_lightning.metrics.visual.audiovisual_findings import explanation
from capmetrics_lightning.metrics.visual.audiovisual_support import (
    Timeline,
    picture_support,
    score_caption,
    speech_support,
    standardised,
    with_one,
)
from capmetrics_lightning.support.warning_types import InputWarning, WithheldWarning
from capmetrics_lightning.video import clips
from capmetrics_lightning.video.errors import Unreadable
from tests.callbacks.scripted import make_ddp_trainer
from tests.support.clips import write_clip
from tests.support.devices import every_device
from tests.support.samples import video
from tests.support.sounds import music, write_with_sound
from tests.support.text_models import KEEN_BERT, TINY_BERT
from tests.support.tiny_siglip import KEEN_SIGLIP
from tests.support.tiny_whisper import TINY_WHISPER

CAPTIONS = {"0": "A man is slicing bread. The dog runs.", "1": "two cats are on the grass", "mute": "a woman runs"}
LINES = [Event(0, 2, "one two three four"), Event(7, 9, "five six seven eight nine ten eleven twelve")]


def tiny(model=KEEN_SIGLIP, **options):
    return AudioVisualScore(model, **{"speech_model": TINY_WHISPER, "text_model": KEEN_BERT, **options})


def report_of(metric, videos, captions=CAPTIONS):
    return metric.evaluate(list(captions.values()), ids=list(captions), videos=videos)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for seed in (0, 1):
        write_with_sound(folder / f"{seed}.mp4", music(5, seed))
    write_clip(folder / "mute.mp4", 100)
    return folder


@pytest.fixture
def judged():
    """Judge statements by their support in frames at 0, 4 and 8 of 10 seconds, and in each line and both."""

    def run(*rows, lines=LINES, unread=0):
        statements, seen, heard = zip(*rows, strict=True)
        timeline = Timeline([0, 4, 8], (0, 10), lines, has_times=True)
        scores, evidence = score_caption(statements, unread, 1, timeline, np.array(seen, float), np.array(heard, float))
        return scores, list(map(explanation, evidence))

    return run


def harmonic(precision, recall):
    return 2 / (1 / precision + 1 / recall)


def test_support_is_a_logistic_curve():
    expected = pytest.approx([1 / (1 + math.e), 0.5, 1 / (1 + 1 / math.e)])
    # The unrelated sentences have the mean 0.1 and the deviation 0.02.
    frames, texts = np.eye(2)[:1], np.array([[0.165, 1], [0.18, 1], [0.195, 1]])
    deviations = with_one(texts) @ standardised(frames, np.array([[0.08, 1], [0.12, 1]])).T
    assert picture_support(deviations, np.zeros(3))[:, 0] == expected
    assert speech_support(np.array([[0.16, 0.22, 0.28]]), np.zeros(1))[0] == expected
    assert speech_support(np.full((1, 30), 0.22 + 0.025 * math.log(10)), np.zeros(1))[0, 0] == pytest.approx(0.5)


def test_a_statement_that_fits_other_clips_must_fit_its_own_better():
    assert picture_support(np.array([[6.0], [6.0]]), np.array([6.0, 6.75]))[:, 0] == pytest.approx(
        [0.5, 1 / (1 + math.e)]
    )
    assert speech_support(np.array([[0.7]]), np.array([0.7]))[0, 0] == pytest.approx(0.5)


def test_speech_that_every_clip_has_counts_for_less():
    ids, line = list(map(str, range(20))), "the dog runs on the grass"
    metric, frames = tiny(transcripts=lambda _: line), [video(0, number) for number in range(20)]
    alone, among = (metric.score(["grass the runs"] * n, ids=ids[:n], videos=frames[:n]) for n in (1, 20))
    # Among the others, its match is just that of chance, where support is a half.
    assert among["audiovisual_speech"][0] < 0.6 * alone["audiovisual_speech"][0]


def test_junk_costs_its_share_of_precision():
    timeline, ones = Timeline([0], (0, 1), [], has_times=True), np.ones((1, 1))
    assert score_caption(["a dog runs"], 0, 0.25, timeline, ones, ones[:, :0])[0].score == pytest.approx(0.4)


def test_a_reward_fixes_its_background_from_its_videos(videos, tmp_path):
    for name in CAPTIONS:
        (tmp_path / f"{name}.mp4").symlink_to(videos / f"{name}.mp4")
    for name in ("broken.mp4", "._0.mp4"):
        (tmp_path / name).write_bytes(b"no video")
    with pytest.raises(ValueError, match="must know some training clips"):
        MetricReward(tiny())
    reward = MetricReward(tiny(), videos=tmp_path)
    assert reward.signature["background"].startswith("4 clips")
    with pytest.raises(ValueError, match="1 of the 1 videos of AudioVisualScore's background cannot be read"):
        report_of(tiny(background={"gone": tmp_path / "gone.mp4"}), videos)
    with pytest.warns(UserWarning, match="1 of the 4 videos"):
        one_by_one = [pickle.loads(pickle.dumps(reward))([[text]], [name]).item() for name, text in CAPTIONS.items()]
    expected = report_of(tiny(), videos).samples["audiovisual"]
    assert one_by_one == pytest.approx([expected[name] for name in CAPTIONS], abs=1e-5)


def test_the_scores_by_hand(judged):
    scores, evidence = judged(
        ("a dog runs", [1, 0.2, 0], [0, 0, 0]),
        ("a voice counts", [0, 0, 0], [0.1, 0.8, 0.3]),
        ("a cat", *[[0] * 3] * 2),
    )
    score = harmonic(1.8 / 3, 2 / 3 * 1.2 / 3 + 1 / 3 * (4 * 0.3 + 8 * 0.8) / 12)
    # The first frame stands for 0 to 2 s, and the second line lasts 2 s.
    assert scores == pytest.approx((score, score / 1.8, score * 0.8 / 1.8, 0.4))
    assert evidence == [
        'seen at 0.00 s (1.00): "a dog runs"',
        f'heard at 7.00 s (0.80): "a voice counts" in "{LINES[1].caption}"',
        'unsupported (0.00): "a cat"',
    ]


def test_without_speech_the_picture_is_all_there_is_to_tell(judged):
    assert judged(("a man explains how to cook", [1, 1, 1], []), lines=[])[0] == (1, 1, 0, 1)
    assert judged(("a dog runs", [1, 1, 1], [0]), lines=[Event(0, 1, "oh")])[0].score == pytest.approx(70 / 71)


@pytest.mark.parametrize(
    ("statement", "score", "remark"),
    [
        ("a dog runs", 1, "(1.00)"),
        ("Five, six seven eight nine!", harmonic(0.5, 0.5 / 3), "(0.50, recited)"),
        ("dog, cat, ball, grass", 0.25, "(0.25, listed)"),
        ("a dog a dog a dog", 0.5, "(0.50, repeated)"),
    ],
)
def test_reciting_listing_and_looping_lose(judged, statement, score, remark):
    scores, (evidence,) = judged((statement, [1] * 3, [1] * 3))
    assert (scores.score, remark in evidence) == (pytest.approx(score), True)


def test_repeats_and_unread_statements_count_as_unsupported(judged):
    true = "a dog runs", [1] * 3, [1] * 3
    assert judged(true, true, unread=2)[0].score == pytest.approx(harmonic(1 / 4, 1))


def test_a_picture_does_not_prove_what_someone_talks_about(judged):
    assert judged(("a man talks about golf", [1] * 3, [0] * 3))[1] == ['unsupported (0.40): "a man talks about golf"']


@pytest.mark.parametrize(("statement", "kind"), [("a man plays golf", "seen"), ("a man talks about golf", "heard")])
def test_what_is_both_shown_and_said_rests_on_the_picture_unless_it_reports_speech(judged, statement, kind):
    scores, (evidence,) = judged((statement, [0.7] * 3, [0.9] * 3))
    assert (evidence.split()[0], scores.speech > 0, scores.picture > 0) == (kind, kind == "heard", kind == "seen")


@every_device
def test_files_are_heard_alike_on_any_device_and_in_any_batch(videos, device):
    expected = report_of(tiny(), videos)
    is_mute = [expected.details[name]["audiovisual"].endswith("on the picture alone") for name in CAPTIONS]
    assert (is_mute, expected.corpus["audiovisual_speech"] > 0) == ([False, False, True], True)
    clear_caches()
    metric = pickle.loads(pickle.dumps(tiny())).to(device)
    metric.frame_source.speech.shared.features._lasting.clear()
    state = torch.get_rng_state()
    with torch.autocast(device, torch.bfloat16), torch.inference_mode():
        for name in reversed(CAPTIONS):
            metric.update([CAPTIONS[name]], ids=[name], videos=videos)
    assert metric.frame_source.speech.shared.device.type == device
    assert (metric.report().corpus, metric.report().details) == (
        pytest.approx(expected.corpus, abs=1e-4),
        expected.details,
    )
    assert torch.equal(state, torch.get_rng_state())
    assert metric.state_dict() == {}


class Captioner(pl.LightningModule):
    """After its first epoch, nothing may be opened, encoded or transcribed."""

    def __init__(self, captions):
        super().__init__()
        self.layer, self.captions = torch.nn.Linear(1, 1), captions

    def training_step(self, ids):
        return self.layer(torch.ones(1)).sum()

    def validation_step(self, ids):
        return {"ids": ids, "captions": [self.captions[name] for name in ids]}

    def on_train_epoch_start(self):
        if self.current_epoch == 1:
            for owner, name in ((av, "open"), (CLIPEncoder, "_encode_frames"), (SpeechEncoder, "_listener")):
                mock.patch.object(owner, name, side_effect=AssertionError(f"{name} was called again")).start()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit_two_epochs(rank, make, captions, videos, folder):
    evaluator = CaptionEvaluator(metrics=[make()], videos=videos)
    trainer = make_ddp_trainer(folder, evaluator, max_epochs=2, num_sanity_val_steps=0)
    loader = DataLoader(list(captions), batch_size=2)
    try:
        trainer.fit(Captioner(captions), loader, loader)
    finally:
        mock.patch.stopall()
    return evaluator.last_reports["val"]


def test_the_callback_on_two_ranks_does_its_work_once(two_ranks, videos, tmp_path):
    expected = report_of(tiny(), videos)
    for report in two_ranks.run(fit_two_epochs, tiny, CAPTIONS, videos, tmp_path):
        assert (report.corpus, report.details) == (pytest.approx(expected.corpus, abs=1e-5), expected.details)


def test_transcripts_outlast_the_process_and_damage(videos, tmp_path, monkeypatch):
    # Features that other tests left were encoded in other batches, and so are rounded otherwise.
    clear_caches()
    metric = tiny(CLIPEncoder(KEEN_SIGLIP, cache_dir=tmp_path))
    expected = report_of(metric, videos)
    files = [file for file in tmp_path.rglob("*.v1.safetensors") if b'"transcript"' in file.read_bytes()]
    assert len(files) == 3
    for file in files:
        file.write_bytes(b"damaged")
    clear_caches()
    with pytest.warns(UserWarning, match="is damaged"):
        assert report_of(metric, videos) == expected
    clear_caches()
    monkeypatch.delattr(SpeechEncoder, "_listener")
    assert report_of(metric, videos) == expected


def test_damaged_sound_is_an_unreadable_video(videos, monkeypatch):
    def read_sound(path, span):
        if path.endswith("1.mp4"):
            raise Unreadable("its sound is damaged")
        yield from ()

    clear_caches()
    monkeypatch.setattr(clips, "read_sound", read_sound)
    try:
        with pytest.raises(VideoError, match=r"id '1'.*its sound is damaged"):
            report_of(tiny(), videos)
        with pytest.warns(UserWarning, match="skips 1"):
            assert report_of(tiny(skip_unreadable=True), videos).counts["skipped"] == 1
        assert report_of(tiny(speech_model=None), videos).counts["scored"] == 3
    finally:
        clear_caches()


def test_a_segment_gets_the_lines_that_are_spoken_in_it(videos, monkeypatch):
    metric = tiny(transcripts=lambda _: [(1, 2, "a dog runs"), (6, 8, "people cut bread")])
    monkeypatch.setattr(audiovisual_support, "picture_support", lambda cosines, _: 0 * cosines)
    segments = {"late": VideoSegment(videos / "mute.mp4", 5, 10), "quiet": VideoSegment(videos / "mute.mp4", 3, 5)}
    report = report_of(metric, segments, dict.fromkeys(segments, "people cut a loaf"))
    (found,) = (one for one in report.findings if one.id == "late")
    assert report.details["late"]["audiovisual"].startswith("heard at 6.00 s (")
    assert (found.verdict, found.seconds, found.evidence) == ("supported", 6, "people cut bread")
    assert report.samples["audiovisual_coverage"]["late"] == pytest.approx(2 / 5)
    assert report.details["quiet"]["audiovisual"].endswith("scored on the picture alone")


def test_times_that_may_be_on_another_clock_get_a_warning(videos):
    with pytest.warns(InputWarning, match="first frame of the file"):
        tiny(transcripts=lambda _: [(0, 2, "a dog")]).score(["a dog"], videos=[VideoSegment(videos / "mute.mp4", 6, 9)])


def test_times_in_milliseconds_give_no_score(videos):
    with pytest.warns(WithheldWarning, match="far past the end.*in seconds"):
        report = tiny(transcripts=lambda _: [(1000, 2500, "a dog")]).evaluate(["a dog"], videos=[videos / "mute.mp4"])
    assert (report.corpus, list(report.withheld)) == ({}, ["audiovisual"])


@pytest.mark.parametrize("frames", [video(0, 0), torch.ones(3, 16)], ids=["frames", "embeddings"])
def test_frames_have_no_sound_and_are_scored_only_if_none_is_expected(frames):
    with pytest.warns(WithheldWarning, match="1 of 2 clips, frames and embeddings have no sound"):
        assert tiny().evaluate(["a dog runs"] * 2, videos=[frames, frames[0]]).corpus == {}
    expected = tiny(transcripts={"a": ""}).score(["a dog runs"], ids=["a"], videos=[frames])
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert tiny(speech_model=None).score(["a dog runs"], videos=[frames]) == expected
        tiny().score(["a dog runs"], videos=[frames[0]])
        heard = tiny(transcripts={"a": "look, a dog"}).evaluate(["a dog runs"], ids=["a"], videos=[frames])
    (found,) = heard.findings
    assert (found.verdict, found.evidence) == ("supported", "look, a dog")


def test_other_languages_get_a_warning_from_an_english_model(monkeypatch):
    german, image = "ein mann schneidet das brot mit einem messer", [video(0, 0)[0]]
    monkeypatch.setattr(CLIPEncoder, "is_english", True)
    with pytest.warns(UserWarning, match="made for English"):
        tiny().score([german], videos=image)
    metric = tiny(transcripts=lambda _: german)
    monkeypatch.setattr(metric._sentences, "is_english", True)
    with pytest.warns(WithheldWarning, match="the speech looks like another language"):
        assert metric.evaluate(["a man cuts bread"], ids=["a"], videos=image).corpus == {}


def test_empty_and_runaway_captions(videos):
    captions = {"0": " ... ", "1": "The dog runs. " * 5000}
    with pytest.warns(UserWarning, match="reads 128 statements"):
        report = report_of(tiny(), videos, captions)
    assert (report.counts["empty"], report.counts["truncated"]) == (1, 1)
    assert report.samples["audiovisual"]["0"] == 0 < report.samples["audiovisual"]["1"] < 2 / 5000


def test_another_kind_of_speech_model_is_refused():
    with pytest.raises(ValueError, match="speech_model must be a Whisper model"):
        tiny(speech_model=TINY_BERT)
