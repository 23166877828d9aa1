"""AudioVisualScore with real SigLIP and Whisper. Run it with -s for the figures of docs/audiovisual.md."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from capmetrics_lightning import AudioVisualScore, CLIPEncoder, Report, SigLIPScore
from capmetrics_lightning.cli.main import main
from capmetrics_lightning.metrics.visual.audiovisual import SPEECH_MODEL, TEXT_MODEL
from capmetrics_lightning.metrics.visual.clip_score import SIGLIP_BASE
from capmetrics_lightning.text.parsing.claims.reading import parse
from capmetrics_lightning.text.parsing.scene_graphs import pipeline
from tests.metrics.visual.spoken_videos import CLIPS, HELD_OUT, TUNING, make_videos
from tests.metrics.visual.test_audiovisual import fit_two_epochs
from tests.support import ranks
from tests.support.requirements import require_data
from tests.support.spacy_models import require_pipeline
from tests.support.text_models import require_model

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

LIKELY = "person, man, woman, table, food, room, street, car, dog, kitchen, tree, building"
SAID = {
    "video7966.mp4": " He says to keep the slices thin and even.",
    "video5344.mp4": " The host talks about how much he ate and weighed.",
}


@pytest.fixture(autouse=True)
def _models():
    for model in (SIGLIP_BASE, SPEECH_MODEL, TEXT_MODEL):
        require_model(model)


def nouns(text):
    parser = pipeline.DEFAULT_MODEL, pipeline.installed_version(pipeline.DEFAULT_MODEL)
    return ", ".join(word.text for word in parse(text.lower(), *parser) if word.is_noun)


def contests(video, others):
    """Yield what is compared, a caption that should win, and one that should not."""
    true = video.wording.format(video.shown, video.topic)
    for other in others:
        yield "wrong topic", true, video.wording.format(video.shown, other.topic)
        yield "wrong picture", true, video.wording.format(other.shown, video.topic)
    yield "picture alone", true, video.shown
    for name, better in (("", true), (", against the picture alone", video.shown)):
        yield f"recital{name}", better, video.spoken
        yield f"likely objects{name}", better, LIKELY
        yield f"true objects{name}", better, f"{nouns(video.shown)}, person, table"


@pytest.mark.parametrize("numbers", [TUNING, HELD_OUT], ids=["tuning", "held_out"])
def test_true_captions_win(numbers, tmp_path):
    require_pipeline()
    folder = Path(os.environ.get("CAPMETRICS_TEST_CACHE", tmp_path))
    videos, encoder = make_videos(folder, numbers), CLIPEncoder(SIGLIP_BASE, cache_dir=folder / "features")
    metrics, wins = [AudioVisualScore(encoder, fps=1), SigLIPScore(encoder, fps=1)], defaultdict(list)
    for at, video in enumerate(videos):
        others = [videos[(at + step) % len(videos)] for step in (1, 4, 7, 10, 13)]
        for contest, *captions in contests(video, others):
            for metric in metrics:
                better, worse = metric.score(captions, videos=[video.path] * 2)[metric.name].tolist()
                wins[contest, metric.name].append(better > worse)
    for (contest, name), won in wins.items():
        print(f"{contest}, {name}: {sum(won)} of {len(won)}")  # noqa: T201
    assert [key for key, won in wins.items() if key[1] == "audiovisual" and np.mean(won) < 0.9] == []


def test_the_command_and_the_callback_on_two_ranks_score_the_real_clips(two_ranks, tmp_path, monkeypatch):
    monkeypatch.setattr(ranks, "PATIENCE_SECONDS", 900)
    folder = require_data() / "videos"
    captions = {Path(name).stem: f"{shown}.{SAID.get(name, '')}" for name, shown in CLIPS.items()}
    (tmp_path / "captions.json").write_text(json.dumps(captions))
    arguments = ["score", tmp_path / "captions.json", "-m", "audiovisual", "--videos", folder]
    arguments += ["--feature-cache", tmp_path / "cache", "--save", tmp_path / "report.json"]
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    report = Report.load(tmp_path / "report.json")
    for name in CLIPS:
        explanation = report.details[Path(name).stem]["audiovisual"]
        print(name, report.samples["audiovisual"][Path(name).stem], explanation, sep="\n")  # noqa: T201
        kinds = [line.split()[0] for line in explanation.splitlines()]
        assert kinds == ["seen", "heard" if name in SAID else "scored"]
    for found in two_ranks.run(fit_two_epochs, AudioVisualScore, captions, folder, tmp_path):
        assert found.corpus == pytest.approx(report.corpus, abs=1e-4)


def test_the_manuals_example(tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[3] / "docs/audiovisual.md").read_text(encoding="utf-8")
    (tmp_path / "videos").symlink_to(require_data() / "videos")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```py\n(.*?)```", manual, re.DOTALL)[1], {})
    assert re.search(r"^seen at .*potato.*\nheard at .*thin", capsys.readouterr().out, re.MULTILINE)
    assert "data:image/" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("shown", "not_shown", "said", "not_said"),
    [
        (
            "Ein Mann schneidet eine Kartoffel. ",
            "Ein Hund rennt über eine Wiese. ",
            "Er erklärt, dass die Scheiben dünn und gleichmäßig sein sollen.",
            "Er erklärt, wie man ein Fahrrad repariert.",
        ),
        ("一个男人在砧板上切土豆。", "一只狗在草地上奔跑。", "他说要切得又薄又均匀。", "他在讲解股票市场。"),
    ],
)
def test_a_multilingual_encoder_takes_other_languages(shown, not_shown, said, not_said):
    metric = AudioVisualScore(require_model("google/siglip2-base-patch16-224"))
    videos = [require_data() / "videos/video7966.mp4"] * 3
    true, *wrong = metric.score([shown + said, shown + not_said, not_shown + said], videos=videos)["audiovisual"]
    assert true > max(wrong) + 0.1
