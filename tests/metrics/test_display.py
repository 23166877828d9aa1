import math
import sys

import pytest

from capmetrics_lightning import RougeL, evaluate
from tests.analysis.numbers import Mean, MeanOfPositives, report_of


def test_a_notebook_shows_scores_settings_and_counts_as_text():
    html = evaluate(["a dog", ""], [["a dog"]] * 2, RougeL(name="<b>"))._repr_html_()
    assert "<th>&lt;b&gt;</th><td>0.5000</td>" in html
    assert "tokenizer=ptb" in html
    assert "2 scored, 1 empty" in html


def test_a_data_frame_has_a_row_for_each_clip():
    frame = report_of([-1, 2], Mean, MeanOfPositives, ids=["x", "y"]).to_pandas()
    assert frame.loc["y"].to_dict() == {"caption": "2", "mean": 2, "positives": 2}
    assert math.isnan(frame.loc["x", "positives"])


def test_a_missing_pandas_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        report_of([1]).to_pandas()
