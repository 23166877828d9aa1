import json
import shutil
import sys
from pathlib import Path

import pytest

from capmetrics_lightning import Report, clear_caches, confidence_intervals
from tests.metrics.contract import lab

# In `perfect.json`, every caption is its reference, of five words.
SCORE = "score perfect.json refs.json --json"


@pytest.fixture(autouse=True)
def lab_in_the_working_folder(run, monkeypatch):
    shutil.copy(lab.__file__, "lab.py")
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder not in ("", ".")])
    yield
    sys.modules.pop("lab", None)


def test_a_module_gives_scores_options_intervals_and_a_saved_report(run):
    line = f"{SCORE} -m rouge_l,lab:shared_words,lab:Letters --set lab:Letters.scale=2 --intervals --save saved.json"
    printed = json.loads(run(line).stdout)
    assert printed["corpus"] == {"rouge_l": 1, "shared_words": 5, "letters": 2}
    assert printed["intervals"]["letters"]["low"] == pytest.approx(2)
    assert confidence_intervals(Report.load("saved.json"))["shared_words"].high == pytest.approx(5)


def test_a_report_of_a_class_that_is_gone_loses_only_that_interval(run):
    run(f"{SCORE} -m rouge_l,lab:Letters --save saved.json")
    Path("saved.json").write_text(Path("saved.json").read_text().replace("lab.Letters", "gone.Letters"))
    result = run("compare saved.json saved.json")
    assert "rouge_l" in result.stdout
    assert "gone.Letters, which is not defined" in result.output
    run("report saved.json -o page.html")
    assert "gone.Letters, which is not defined" in Path("page.html").read_text()


def test_entry_points_add_names_and_a_broken_one_hides_no_other(run, monkeypatch, request):
    clear_caches()
    request.addfinalizer(clear_caches)
    Path("lab-1.dist-info").mkdir()
    Path("lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    points = "letters = lab:Letters\nshared_words = lab:shared_words\nknown_words = lab:KnownWords\nlost = lab:lost\n"
    Path("lab-1.dist-info/entry_points.txt").write_text(f"[capmetrics_lightning.metrics]\n{points}")
    monkeypatch.syspath_prepend(Path.cwd())
    assert json.loads(run(f"{SCORE} -m letters,shared_words").stdout)["corpus"] == {"letters": 1, "shared_words": 5}
    listed = json.loads(run("list --json").stdout)["metrics"]
    found = [[listed[name][part] for part in ("needs", "ready", "note")] for name in ("letters", "shared_words")]
    assert found == [[["references"], True, ""]] * 2
    assert listed["known_words"]["note"] == "Install a_package_that_is_not_installed."
    assert (listed["known_words"]["status"], listed["lost"]["status"]) == ("not installed", "broken")
    assert "cannot be imported" in listed["lost"]["note"]


def test_a_metric_of_ones_own_is_fitted(run):
    assert "--set lab:KnownWords.weights=words.txt" in run("fit lab:KnownWords refs.json -o words.txt").stdout
    result = run("score half.json -m lab:KnownWords --set lab:KnownWords.weights=words.txt --json")
    assert json.loads(result.stdout)["corpus"] == {"known_words": 2.5}
    assert "These can: nneval" in run("fit lab:Letters refs.json -o words.txt", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-m nolab:f", "No module named 'nolab'"),
        ("-m lab:missing", "no attribute 'missing'"),
        ("-m lab:Path", "neither a function nor a CaptionMetric"),
        ("-m lab:Letters --set lab:Letters.size=2", "Its options are: scale, name"),
    ],
)
def test_a_wrong_name_is_explained(run, flags, message):
    assert message in run(f"{SCORE} {flags}", status=1).stderr
