import json

import pytest

from capmetrics_lightning import Event, References, RougeL, load_predictions
from capmetrics_lightning.data.limits import cut_long_captions

LONGEST = "a" * 100_000


def test_metrics_refuse_just_beyond_the_limits_and_keep_their_state():
    metric = RougeL(tokenizer="none")
    metric.update([LONGEST, "a"], [[LONGEST], ["a"] * 10_000])
    for preds, target, message in (
        ([LONGEST + "a"], [["a"]], r"caption of sample 0 \(id 'x'\) has 100,001 characters.*limit is 100,000"),
        (["a"], [["a", LONGEST + "a"]], "Reference 1 of sample 0"),
        (["a"], [["a"] * 10_001], "10,001 references for sample 0.*limit is 10,000"),
    ):
        with pytest.raises(ValueError, match=message):
            metric.update(preds, target, ids=["x"])
    assert metric.report().counts["scored"] == 2


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (load_predictions, f"id,caption\n7,{LONGEST}a", "line 2, a caption has 100,001 characters"),
        (References.load, json.dumps({"7": ["a"] * 10_001}), "10,001 references for clip '7'"),
        (References.load, '{"7":' + "[" * 100 + '"a"' + "]" * 100 + "}", "deeper than the limit of 100"),
        (References.load, "[" * 1_000_000, "deeper than the limit of 100"),
    ],
    ids=["length", "count", "depth", "unclosed"],
)
def test_files(tmp_path, read, text, message):
    (tmp_path / "big").write_text(text)
    with pytest.raises(ValueError, match=f"big: .*{message}"):
        read(tmp_path / "big")


def test_brackets_within_captions_are_no_nesting(tmp_path):
    (tmp_path / "file").write_text(json.dumps({"7": '\\"[' * 200}))
    assert load_predictions(tmp_path / "file") == {"7": '\\"[' * 200}


def test_generated_captions_are_cut_to_the_limit_and_named():
    events = [Event(0, 1, "a"), Event(1, 2, LONGEST + "b")]
    kept, positions = cut_long_captions([LONGEST, LONGEST + "b", None, events, ["a", "b"]])
    assert kept == [LONGEST, LONGEST, None, [(0, 1, "a"), (1, 2, LONGEST)], ["a", "b"]]
    assert positions == [1, 3]
    assert kept[3][1].caption == LONGEST
