"""``--floor``. Another clip's perfect caption has four of a reference's five words, and so a ROUGE-L of 0.8."""

import json
from pathlib import Path


def test_score_shows_the_floor_and_says_who_is_not_above_it(run):
    output = run("score half.json refs.json --metrics rouge_l --floor").stdout
    assert "The system is not above its floor in rouge_l" in output
    content = json.loads(run("score perfect.json refs.json --metrics rouge_l --floor --json").stdout)
    assert round(content["blind_baselines"]["shuffled"]["rouge_l"], 9) == 0.8
    assert (0.8 <= content["floor"]["rouge_l"] < 1, content["notes"]) == (True, [])
    assert "floor" in run("score perfect.json refs.json --floor --latex").stdout


def test_table_and_report_take_predictions_and_saved_reports(run):
    run("score half.json refs.json --metrics rouge_l --save saved.json")
    for files in ("half.json --metrics rouge_l", "saved.json"):
        output = run(f"table ours=perfect.json base={files} -r refs.json --floor").stdout
        assert "\nfloor" in output
        assert ("base is not above its floor" in output, "ours is not" in output) == (True, False)
    run("report saved.json refs.json --floor")
    page = Path("report.html").read_text(encoding="utf-8")
    assert ">Floor<" in page
    assert "saved is not above its floor in rouge_l" in page


def test_a_saved_report_gets_no_floor_of_other_settings(run):
    run("score half.json refs.json --metrics rouge_l --set rouge_l.beta=3 --save saved.json")
    assert "beta of rouge_l is 3" in run("report saved.json refs.json --floor", status=1).stderr
    run("report saved.json refs.json --floor --set rouge_l.beta=3")
    assert "needs references" in run("report saved.json --floor", status=1).stderr


def test_with_intersect_the_floor_is_that_of_the_shared_clips(run):
    """The other clips share most of their words, and the shared ones none."""
    references = {f"v{n}": [f"tree{n} bush{n}" if n < 20 else f"a dog runs {n}"] for n in range(60)}
    Path("refs.json").write_text(json.dumps(references))
    for name, count in (("all", 60), ("few", 20)):
        Path(f"{name}.json").write_text(json.dumps({f"v{n}": references[f"v{n}"][0] for n in range(count)}))
        run(f"score {name}.json refs.json --metrics rouge_l --intersect --save {name}.report.json")
    table = json.loads(run("table a=all.report.json b=few.report.json -r refs.json --floor --intersect --json").stdout)
    assert 0 < table["cells"][-1]["mean"] < 0.25
