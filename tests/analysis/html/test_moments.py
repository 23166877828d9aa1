import base64
import io
from dataclasses import replace

import numpy as np
from PIL import Image

from capmetrics_lightning import Finding, VideoSegment
from tests.metrics.laws.table import make
from tests.support.clips import frame_numbers, numbered_frames, write_clip

HOSTILE = '<img src=x onerror="alert(1)"> (0.5): "a" in "b"'


def test_each_statement_is_shown_with_the_frame_of_its_moment(show, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", 60, fps=30)
    videos = {"file": clip, "frames": numbered_frames(9), "segment": VideoSegment(clip, 1, 2)}
    seen = Finding("supported", "", "stripes", support=1, id="file", metric="audiovisual")
    findings = [
        seen._replace(text=HOSTILE, seconds=13 / 30),
        seen._replace(text="he counts", evidence=HOSTILE, seconds=1.5, support=0.8),
        seen._replace(text="he says goodbye", evidence="bye", seconds=5.0),
        seen._replace(verdict="unsupported", text="a, b, c", note="listed", support=0),
        seen._replace(id="frames", frame=7),
        seen._replace(id="segment", seconds=41 / 30),
    ]
    report = make("audiovisual").evaluate(["a dog"] * 3, ids=list(videos), videos=videos)
    page = show(replace(report, findings=findings), videos=videos)

    sources = page.locator("#clips .moments img").evaluate_all("images => images.map(image => image.src)")
    frames = [np.array(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))) for source in sources]
    assert frame_numbers(np.stack(frames).transpose(0, 3, 1, 2)) == [13, 45, 7, 41]
    assert page.locator("#clips .moments li").nth(1).locator("p").all_inner_texts() == [
        "heard at 1.50 s (0.80)",
        "he counts",
        f"“{HOSTILE}”",
    ]
    assert page.locator("#clips .moments mark.unsupported").all_inner_texts() == ["unsupported (0.00, listed)"]
