import csv
import json
from pathlib import Path

import pytest

from capmetrics_lightning import Report, evaluate, load_predictions
from tests.cli.conftest import HALF, REFERENCES

VIDIL_PUBLISHED = ("0.710358", "0.527459", "0.380440", "0.262574", "0.246945", "0.514486", "0.364172")


def scores(result):
    return json.loads(result.stdout)


def test_msrvtt_is_explained_and_then_gives_the_published_scores(run, data):
    files = data / "msrvtt/vidil_predictions.json", data / "msrvtt/test_videodatainfo.json.zip"
    refusal = run("score", *files, status=1)
    assert refusal.stdout == ""
    (message,) = refusal.stderr.splitlines()
    assert "7010 of 10000 predictions have no references" in message
    assert "Pass --intersect" in message
    result = run("score --intersect", *files)
    assert tuple(line.split()[1] for line in result.stdout.splitlines()[2:9]) == VIDIL_PUBLISHED
    assert "7010 predictions" in result.stdout
    assert result.stderr == ""


def test_evaluate_takes_paths(data):
    report = evaluate(data / "msvd/s2vt_val_predictions.txt", str(data / "msvd/sents_val_lc_nopunc.txt"), "cider_d")
    assert report.corpus["cider_d"] == pytest.approx(0.509347, abs=1e-6)


def test_json_stays_clean_beside_a_warning(run):
    Path("some.json").write_text(json.dumps({"v1": HALF["v1"], "v2": HALF["v2"]}))
    result = run("score some.json refs.json -m rouge_l --json")
    assert scores(result)["corpus"] == {"rouge_l": 0.5}
    assert (scores(result)["version"], scores(result)["unmatched"]) == (1, {"predictions": 0, "references": 98})
    (warning,) = result.stderr.splitlines()
    assert warning.startswith("Warning: 98 of 100 clips")
    assert "--intersect" in warning


def test_intervals_the_human_baseline_and_slices(run):
    Path("groups.csv").write_text("id,parity\n" + "".join(f"v{number},{number % 2}\n" for number in range(98)))
    line = "score half.json refs.json -m rouge_l --intervals --human --slices groups.csv --slice-field parity"
    result = scores(run(line, "--json"))
    # The standard error of 100 fair coins is 0.05.
    assert result["intervals"]["rouge_l"] == pytest.approx(
        {"score": 0.5, "low": 0.4, "high": 0.6, "clips": 100}, abs=0.02
    )
    assert result["human"]["corpus"] == {"rouge_l": 1}
    assert result["slices"] == {str(group): {"clips": 49, "corpus": {"rouge_l": group}} for group in (0, 1)}
    table = run(line, "--x100").stdout
    assert table.splitlines()[2].split()[:2] == ["rouge_l", "50.00"]
    assert "2 of 100 clips are in no group" in table
    by_length = scores(run("score half.json refs.json -m rouge_l --slices caption_length --json"))["slices"]
    assert {group: part["corpus"]["rouge_l"] for group, part in by_length.items()} == {"2 words": 0, "5 words": 1}


def test_options_reach_the_metrics(run):
    Path("p.json").write_text('{"x": "A b"}')
    Path("r.csv").write_text("id,split,gold\nx,val,A b c d\ny,train,A b\n")
    line = "score p.json r.csv --split val --reference-field gold --json --device cpu --tokenizer none"
    more = "-m rouge_l,novel_captions --set rouge_l.beta=1 --set rouge_l.name=f1 --set novel_captions.training=@p.json"
    result = scores(run(f"{line} {more}"))
    assert result["corpus"] == pytest.approx({"f1": 2 / 3, "novel_captions": 0})
    assert result["signature"]["metrics"]["f1"]["tokenizer"] == "none"


def test_files_keep_the_true_scale(run):
    run("score half.json refs.json -m rouge_l --x100 --save saved.json --csv clips.csv")
    assert Report.load("saved.json") == evaluate(HALF, REFERENCES, "rouge_l")
    rows = {row["id"]: float(row["rouge_l"]) for row in csv.DictReader(Path("clips.csv").read_text().splitlines())}
    assert rows == {f"v{number}": number % 2 for number in range(100)}
    assert scores(run("score saved.json refs.json -m length --json"))["corpus"] == {"length": 3.5}


def test_users_text_stays_text(run):
    captions = {"-a": "=1+1", "b": "@SUM(A1)", "c": " +2", "d": "red \x1b[31m"}
    Path("50%_a&b.json").write_text(json.dumps(captions))
    labels = {"-a": "[bold]x[/] :dog:", "b": "\x1b]0;title\x07\x9b", "c": "\\input{x}\n", "d": "\ud800"}
    Path("groups.json").write_text(json.dumps(labels))
    line = "score 50%_a&b.json -m length --tokenizer none --slices groups.json"
    table = run(line, "--csv", "clips.csv").output
    assert "[bold]x[/] :dog:" in table
    assert r"\x1b]0;title\x07\x9b" in table
    assert [row[:2] for row in csv.reader(Path("clips.csv").read_text().splitlines())][1:] == [
        ["'-a", "'=1+1"],
        ["b", "'@SUM(A1)"],
        ["c", "' +2"],
        ["d", r"red \x1b[31m"],
    ]
    assert load_predictions("clips.csv")["-a"] == "=1+1"
    latex = run(line, "--latex", "--digits", "2").stdout.splitlines()
    assert latex[1] == r"50\%\_a\&b & 1.25 \\"
    assert r"{[}bold{]}x{[}/{]} :dog: & 1.00 \\" in latex
    assert r"\textbackslash{}input\{x\}\textbackslash{}n & 1.00 \\" in latex
    Path("bad\x1b[2J.json").write_text("{")
    for arguments, status in ((["bad\x1b[2J.json"], 1), (["no\x1b[2J.json"], 2), (["half.json", "--\x1b[2J"], 2)):
        assert "\x1b" not in run("score", *arguments, status=status).output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("splits.csv splits.csv", "Choose with --split, which also takes 'all'."),
        ("several.json half.json", "swapped? If not, pass --keep-first"),
        ("odd.csv refs.json", "with --prediction-field."),
        ("half.json odd.csv", "with --reference-field."),
        ("half.json", "bleu needs references"),
        ("half.json -m clip_score", "--videos"),
        ("half.json refs.json -m cider", "'cider_d'"),
        ("half.json refs.json -m bleu --set cider_d.sigma=1", "not among the metrics"),
        ("half.json refs.json -m cider_d --set cider_d.sgma=1", "Its options are: frequencies, sigma"),
        ("half.json refs.json -m cider_d --set cider_d.sigma=wide", "sigma must be"),
        ("half.json refs.json --set sigma", "METRIC.OPTION=VALUE"),
        ("half.json refs.json -m bleu --device abacus", "--device abacus cannot be used"),
        ("half.json refs.json -m bleu --clip-model x", "applies to none"),
        ("half.json refs.json -m bleu --save half.json/saved.json", "half.json"),
    ],
)
def test_an_error_is_one_line_that_names_the_flag(run, line, message):
    Path("splits.csv").write_text("id,split,caption\n1,val,a\n2,test,b\n")
    Path("several.json").write_text('{"v1": ["a", "b"]}')
    Path("odd.csv").write_text("id,ours\nv1,a\n")
    (error,) = run(f"score {line}", status=1).stderr.splitlines()
    assert message in error


@pytest.mark.parametrize("flags", ["--csv half.json", "--csv a --save a", "--json --x100", "--json --latex"])
def test_flags_that_clash(run, flags):
    run(f"score half.json refs.json {flags}", status=2)
    assert load_predictions("half.json") == HALF


def test_a_key_after_a_blank_is_not_echoed_as_a_missing_file(run):
    result = run("score half.json refs.json -m clair --set judge.api_key sk-secret", status=1)
    assert "api_key_env" in result.stderr
    assert "sk-secret" not in result.output
