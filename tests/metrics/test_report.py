import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from capmetrics_lightning import CaptionMetric, Measured, Report, compare, evaluate

VERSION_1 = {
    "format": "capmetrics-report",
    "version": 1,
    "corpus": {"rouge_l": 0.5},
    "samples": {"rouge_l": {"x": 0.5}},
    "captions": {"x": "a dog"},
    "details": {"x": {"rouge_l": "half of it"}},
    "counts": {"scored": 1, "repeated": 0, "conflicting": 0, "empty": 0, "truncated": 0, "skipped": 0},
    "signature": {"version": "0.1.0", "clips": 1, "metrics": {"rouge_l": {"metric": "rouge_l"}}},
    "statistics": {"rouge_l": {"metric": "rouge_l", "keys": ["rouge_l"], "rows": {"x": [0.5]}}},
}


class Letters(CaptionMetric):
    registry_name = "letters"
    needs_references = False

    def measure(self, batch):
        return Measured(
            torch.tensor([[len(caption)] for caption in batch.captions]),
            truncated=[len(caption) > 3 for caption in batch.captions],
            skipped=[caption == "skip" for caption in batch.captions],
            details=[f"«{caption}»" for caption in batch.captions],
        )


def test_explanations_and_marks_reach_the_report():
    report = evaluate({"x": "ab", "y": "skip", "z": "abcd"}, {name: ["ab"] for name in "xyz"}, [Letters(), "rouge_l"])
    assert report.corpus == {"letters": 3, "rouge_l": 1 / 3}
    assert report.details == {"x": {"letters": "«ab»"}, "z": {"letters": "«abcd»"}}
    assert [report.counts[kind] for kind in ("scored", "truncated", "skipped")] == [3, 1, 1]
    assert math.isnan(Letters().score(["ab", "skip"])["letters"][1])


def test_each_metric_keeps_its_own_counts(tmp_path):
    report = evaluate({"x": "ab", "y": "skip", "z": "abcd"}, {name: ["ab"] for name in "xyz"}, [Letters(), "rouge_l"])
    report.save(tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text())["version"] == 2
    for found in (report, Report.load(tmp_path / "report.json")):
        assert found.describe_counts() == "2 scored, 1 truncated, 1 skipped (letters); 3 scored (rouge_l)"
    as_first_released = replace(report, differing_counts=None).counts_by_metric
    assert [(counts["scored"], counts["skipped"]) for counts in as_first_released.values()] == [(2, 1), (3, 0)]


def test_a_report_goes_to_a_url_with_its_place_in_training():
    report = evaluate(["a dog"], [["a cat"]], "rouge_l")
    replace(report, epoch=2, step=0).save("memory://reports/one.json")
    loaded = Report.load("memory://reports/one.json")
    assert (loaded, loaded.epoch, loaded.step) == (report, 2, 0)


def test_a_file_that_the_first_release_wrote_opens_and_can_be_analysed(tmp_path):
    frozen = Path(__file__).with_name("report-v1.json")
    loaded = Report.load(frozen)
    again = evaluate(frozen, {"x": ["a dog runs"], "y": ["two cats sleep"]}, ["bleu", "rouge_l", "cider_d"])
    assert again.signature["references"] == loaded.signature["references"]
    with pytest.warns(UserWarning, match="fewer"):
        assert [row.difference for row in compare(loaded, again).values()] == pytest.approx([0] * 6)
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == frozen.read_text().replace('"version":1', '"version":2')


def test_a_file_of_version_1_loads_and_saves_whole(tmp_path):
    (tmp_path / "old.json").write_text(json.dumps(VERSION_1))
    Report.load(tmp_path / "old.json").save(tmp_path / "new/report.json")
    assert json.loads((tmp_path / "new/report.json").read_text()) == VERSION_1 | {"version": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(VERSION_1)[:-20], "damaged"),
        ("[]", "not a saved Report"),
        (json.dumps({**VERSION_1, "version": 3}), "version 3.*Upgrade"),
        (json.dumps({**VERSION_1, "samples": None}), "damaged"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "report.json").write_text(text)
    with pytest.raises(ValueError, match=f"report.json.*{message}"):
        Report.load(tmp_path / "report.json")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "report.json"
    path.write_text(json.dumps(VERSION_1))

    def fill_the_disk(self, text, encoding):
        self.write_bytes(text[:10].encode())
        raise OSError("no space left")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        Report.load(path).save(path)
    assert (list(tmp_path.iterdir()), json.loads(path.read_text())) == ([path], VERSION_1)
