"""Reports of events: their file, and the analyses that read them."""

import json
import re
from pathlib import Path

import pytest

from capmetrics_lightning import (
    Report,
    compare,
    confidence_intervals,
    evaluate,
    load_predictions,
    scores_by_slice,
    write_html_report,
)
from capmetrics_lightning.scoring.report import other_references_notes
from tests.metrics.dense.videos import NAMES, PREDICTIONS, REFERENCES, TRUTH, assert_expected

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def report():
    return evaluate(PREDICTIONS, REFERENCES, NAMES)


def test_a_file_of_version_2_opens_and_can_be_analysed(report, tmp_path):
    frozen = Path(__file__).with_name("report-v2.json")
    loaded = Report.load(frozen)
    assert loaded.events == load_predictions(frozen) == PREDICTIONS
    assert_expected(loaded.corpus)
    assert loaded.statistics["paragraph"].directions()["paragraph_repetition_4"] is False
    assert not other_references_notes(loaded, REFERENCES)
    assert [row.difference for row in compare(loaded, report).values()] == pytest.approx([0] * len(report.corpus))
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == frozen.read_text()


def test_a_saved_report_can_be_scored_again(report, tmp_path):
    report.save(tmp_path / "report.json")
    assert load_predictions(tmp_path / "report.json") == PREDICTIONS
    assert evaluate(tmp_path / "report.json", REFERENCES, NAMES) == report


def test_a_report_of_captions_holds_no_events(tmp_path):
    evaluate(["a dog"], [["a cat"]], "rouge_l").save(tmp_path / "report.json")
    content = json.loads((tmp_path / "report.json").read_text())
    assert (content["version"], "events" in content) == (2, False)
    assert list(content["statistics"]["rouge_l"]) == ["metric", "keys", "rows", "reduction"]


def test_intervals_and_comparisons_resample_videos(report):
    intervals = confidence_intervals(report)
    assert set(intervals) == set(report.corpus)
    assert (intervals["dense_f1"].clips, intervals["soda_c"].clips) == (4, 3)
    differences = compare(report, evaluate(TRUTH, REFERENCES, NAMES))
    assert differences["dense_f1"].difference == pytest.approx(4 / 7)
    assert differences["soda_c"].difference == pytest.approx(4 / 9)
    assert any("soda_c is compared on the 3 clips that every run scored" in note for note in differences.notes)


def test_slices_count_the_words_of_events(report):
    by_length = scores_by_slice(report, "caption_length")
    assert {group: list(part.events) for group, part in by_length.items()} == {
        "0 words": ["c"],
        "4 words": ["b"],
        "8 words": ["a"],
    }
    assert list(scores_by_slice(report, "reference_length", references=REFERENCES)) == ["8 words"]


def test_the_page_shows_both_sides_events(report, tmp_path):
    write_html_report(tmp_path / "page.html", report, references=REFERENCES)
    page = (tmp_path / "page.html").read_text()
    data = json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page)[1])
    assert data["references"][3] == ["[0.00 to 10.00] a goat runs home\n[10.00 to 20.00] the goat sleeps there"]
    assert (data["runs"][0]["captions"][1], data["headline"]) == ("[0.00 to 10.00] a cat runs home", "soda_c")
    assert [key for key, way in zip(data["keys"], data["higherIsBetter"], strict=True) if not way] == [
        "paragraph_repetition_4"
    ]
    assert "other references" not in page
