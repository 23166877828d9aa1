"""Made-up captions in the files that public projects write. The expected values are pycocoevalcap's, or by hand."""

import json
import shutil
from pathlib import Path

import pytest

from capmetrics_lightning import References, evaluate

CASES = Path(__file__).with_name("cases")
KEYS = ("bleu_1", "bleu_4", "rouge_l", "cider_d")
TWO = dict(zip(KEYS, (1, 0.616489, 0.768007, 3.228975), strict=True))
ONE = dict(zip(KEYS, (0.673302, 0.395166, 0.768007, 4.480985), strict=True))
NAMES = ["bleu", "rouge_l", "cider_d"]
METRICS = f"-m {','.join(NAMES)}"
EVENTS = "segments-and-joined-sentences"


@pytest.fixture
def score(run):
    """Score in a copy of a case's folder, where P and R are the plain predictions and references."""

    def score_case(folder, line, status=0):
        shutil.copytree(CASES / folder, ".", dirs_exist_ok=True)
        shutil.copy(CASES / "plain/predictions.json", "P")
        shutil.copy(CASES / "plain/references.json", "R")
        return run(f"score {line} --json", status=status)

    return score_case


def assert_scores(result, expected):
    corpus = result.corpus if hasattr(result, "corpus") else json.loads(result.stdout)["corpus"]
    assert {key: corpus[key] for key in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("folder", "line", "expected"),
    [
        ("truth-as-prediction", "one_reference.csv one_reference.csv", ONE),
        ("truth-as-prediction", "one_reference.csv", ONE),
        ("truth-as-prediction", "results.jsonl R", TWO),
        ("truth-as-prediction", "outputs.csv outputs.csv", TWO),
        ("truth-as-prediction", "outputs.csv outputs.csv --keep-first", TWO),
        ("json-in-cells", "pred.tsv references.json", TWO),
        ("json-in-cells", "pred.tsv val.caption.tsv", TWO),
        ("list-in-a-string", "samples.jsonl", TWO),
        (
            "list-in-a-string",
            "samples.jsonl samples.jsonl --prediction-id-field doc_id --reference-id-field doc_id "
            "--prediction-field filtered_resps --reference-field target",
            TWO,
        ),
        ("list-in-a-string", "samples.jsonl --reference-field coco_CIDEr.answer", TWO),
        ("clips-of-one-video", "predictions.jsonl references.jsonl", TWO),
        ("clips-of-one-video", "predictions.jsonl references.jsonl --keep-first", TWO),
        ("no-ids", "generated_predictions.jsonl", ONE),
        (
            "no-ids",
            "generated_predictions.jsonl generated_predictions.jsonl --prediction-field predict "
            "--reference-field label",
            ONE,
        ),
        ("no-ids", "outputs.csv outputs.csv --prediction-field caption_predicted", TWO),
        ("no-ids", "hyp.txt ref1.txt ref2.txt", TWO),
        ("no-ids", "hyp.txt ref1.txt", ONE),
        ("conversations", "P conversations.json", ONE),
        ("conversations", "P conversations.json --reference-id-field id --reference-field conversations", ONE),
        ("conversations", "P messages.jsonl", ONE),
        ("conversations", "P messages.jsonl --reference-field messages", ONE),
        ("xlsx-and-parquet", "model.xlsx model.xlsx", TWO),
        ("xlsx-and-parquet", "model.tsv model.tsv", TWO),
        ("xlsx-and-parquet", "P references.parquet", TWO),
        ("xlsx-and-parquet", "P references.ods", TWO),
        ("merged-cells", "results.xlsx", TWO),
        ("merged-cells", "P results.xlsx", TWO),
        ("merged-cells", "P references.xls", TWO),
        ("flickr-tables", "predictions.json results.csv", TWO),
        ("flickr-tables", "predictions.json results.csv --reference-field comment", TWO),
        ("flickr-tables", "predictions.json spaces.txt", TWO),
        ("prompt-as-reference", "P questions.jsonl", TWO),
        ("prompt-as-reference", "P one_prompt.jsonl", TWO),
        ("image-objects", "row_a_reference.jsonl", TWO),
        ("columns-and-data", "results.table.json", TWO),
        ("columns-and-data", "pandas_split.json", TWO),
        ("subtitles", "predictions.srt references.srt", ONE),
        ("subtitles", "predictions.vtt references.srt", ONE),
        ("subtitles", "predictions.srt references.vtt", ONE),
        ("radiology", "P annotation.json", ONE),
        (
            "no-header-found",
            "results.csv --prediction-field predicted_res_0 --reference-field anonymized --prediction-id-field row",
            ONE,
        ),
        ("folders", "predictions references", TWO),
        ("folders", "P references", TWO),
        ("python-objects", "P printed_dict.txt", TWO),
        ("python-objects", "one_id_a_line.jsonl R", TWO),
        ("third-column", "predictions.txt R", TWO),
        ("usual-names", "P references.csv", TWO),
        ("usual-names", "answers.jsonl R", TWO),
        ("no-hint", "markers.json R", TWO),
        ("no-hint", "reasoning.json R --clean", TWO),
        ("no-hint", "markers.json R --no-clean", {"cider_d": 2.005050}),
        ("no-hint", "reasoning.json R --no-clean", {"cider_d": 0.363521}),
    ],
)
def test_the_right_score_without_a_warning(score, folder, line, expected):
    result = score(folder, f"{line} {METRICS}")
    assert_scores(result, expected)
    assert not result.stderr


@pytest.mark.parametrize(
    ("folder", "line", "warning", "expected"),
    [
        ("ids-spelled-differently", "predictions.json references.json", "'71' with 'val/SET_val_0", TWO),
        ("ids-spelled-differently", "P references_with_folders.json", "'c0' with '/data/val/c0.mp4'", TWO),
        ("flickr-tables", "predictions.json token.txt", "'73.jpg' with '73.jpg.1'", TWO),
        *(
            ("image-objects", f"results.jsonl R {flag}", "'val/c0.jpg' with 'c0'", TWO)
            for flag in ("", "--prediction-id-field images", "--prediction-id-field images.path")
        ),
        ("joined-references", "lines.csv", "were split", TWO),
        ("joined-references", "ampersands.csv", "were split", TWO),
        ("joined-references", "bars.csv", "were split", TWO),
        ("joined-references", "P bars.json", "were split", TWO),
        ("no-hint", "long.json R", "cannot rank", {"cider_d": 0.000002}),
    ],
)
def test_the_right_score_with_one_warning(score, folder, line, warning, expected):
    result = score(folder, f"{line} {METRICS}")
    assert_scores(result, expected)
    assert result.stderr.count(warning) == 1


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "predictions.json references.json",
            {"dense_meteor": 1, "dense_cider_d": 10, "soda_c": 1},
        ),
        ("predictions.json references.json -m paragraph", {"paragraph_meteor": 1, "paragraph_cider_d": 10}),
        (
            f"predictions.json '{CASES}/lists-of-times/references.csv' -m dense,soda_c",
            {"dense_cider_d": 10, "soda_c": 1},
        ),
    ],
    ids=["segments", "paragraph", "microseconds"],
)
def test_timed_events(score, line, expected):
    assert_scores(score(EVENTS, line), expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [("results.csv", "with --prediction-field and --prediction-id-field"), ("P broken_line.txt", "Line 4, 'blue")],
)
def test_a_table_that_cannot_be_read_gets_the_right_advice(score, line, message):
    assert message in score("no-header-found", line, status=1).stderr


def test_groups_as_lists_of_ids(score):
    line = "predictions.json references.json -m cider_d --slices"
    by_id, listed = (json.loads(score("slices", f"{line} {name}.json").stdout) for name in ("groups", "lists"))
    assert listed == by_id
    assert listed["slices"]["animals"]["corpus"]["cider_d"] == pytest.approx(4.118528, abs=1e-6)
    assert "weights of the whole set" in listed["notes"][0]


def test_the_mean_of_each_videos_f1(score):
    # One video has a precision of 1 and a recall of 1/2, and the other the reverse.
    result = score("f1", "predictions.json references.json -m dense --set dense.video_f1=true")
    assert_scores(result, {"dense_f1": 0.75, "dense_video_f1": 2 / 3})


def test_a_submission_without_any_event_scores_0(score):
    Path("none.json").write_text(json.dumps({"version": "VERSION 1.0", "results": {"k1": [], "k2": []}}))
    assert_scores(score("f1", "none.json references.json"), {"dense_recall": 0, "soda_c": 0})
    assert_scores(evaluate("none.json", "references.json"), {"dense_recall": 0, "soda_c": 0})


@pytest.mark.parametrize(
    "name",
    [
        "caption_pred",
        "caption_generated",
        "caption_hyp",
        "blip_caption",
        "new_caption",
        "result",
        "completion",
        "decoded",
        "inference",
        "llava7b",
    ],
)
def test_the_truth_is_never_taken_for_the_prediction(score, run, name):
    table = (CASES / "truth-as-prediction/one_reference.csv").read_text()
    Path("table.csv").write_text(table.replace("caption_predicted", name))
    if not name.startswith("caption_"):
        assert f"'caption', '{name}' could hold" in score("plain", "table.csv R", status=1).stderr
    flag = "" if name.startswith("caption_") else f"--prediction-field {name}"
    assert_scores(score("plain", f"table.csv R {METRICS} {flag}"), TWO)


def test_a_field_is_not_scored_against_itself(score):
    line = "one_reference.csv one_reference.csv --prediction-field caption"
    assert "against itself" in score("truth-as-prediction", line, status=1).stderr
    assert "against itself" in score("plain", "P P", status=1).stderr
    assert "against itself" in score(EVENTS, "references.json references.json", status=1).stderr


def test_files_without_ids_must_have_as_many_lines(score):
    Path("short.txt").write_text("A goat climbs a wooden ramp.\nTwo boys fly a kite.\n")
    assert "short.txt has 2, ref1.txt has 3" in score("no-ids", "short.txt ref1.txt", status=1).stderr
    assert "One side has no ids" in score("no-ids", "hyp.txt R", status=1).stderr


def test_two_runs_without_ids_must_have_their_rows_in_one_order(run):
    lines = (CASES / "no-ids/generated_predictions.jsonl").read_text().splitlines()
    Path("a.jsonl").write_text("\n".join(lines))
    Path("b.jsonl").write_text("\n".join(reversed(lines)))
    assert "different references for 'row 1', 'row 3'" in run("compare a.jsonl b.jsonl -m rouge_l", status=1).stderr


def test_a_metric_that_needs_no_references_ignores_those_beside_the_predictions(score):
    Path("gaps.csv").write_text("id,prediction,reference\na,a dog runs,a dog\nb,two cats,\n")
    result = score("plain", "gaps.csv -m length")
    assert (json.loads(result.stdout)["counts"]["scored"], result.stderr) == (2, "")


@pytest.mark.parametrize("name", ["clips-of-one-video/references.jsonl", "flickr-tables/token.txt"])
def test_three_clips_of_two_references(name):
    assert list(map(len, References.load(CASES / name).values())) == [2, 2, 2]


def test_evaluate_reads_the_same_files():
    lines = [CASES / "no-ids" / name for name in ("hyp.txt", "ref1.txt", "ref2.txt")]
    assert_scores(evaluate(lines[0], lines[1:], NAMES), TWO)
    assert_scores(evaluate(CASES / EVENTS / "predictions.json", CASES / EVENTS / "references.json"), {"soda_c": 1})
    assert_scores(evaluate(CASES / "xlsx-and-parquet/model.xlsx", metrics=NAMES), TWO)


def test_tables_in_memory():
    import datasets
    import pandas as pd

    frame = pd.read_csv(CASES / "truth-as-prediction/outputs.csv")
    rows = datasets.Dataset.from_pandas(frame)
    for table in (frame, frame.set_index("file_name"), frame.drop(columns="file_name"), rows, rows.to_list()):
        assert_scores(evaluate(table, metrics=NAMES), TWO)
    assert list(References.load(rows.select([2, 0]))) == ["c2", "c0"]
    assert_scores(evaluate(CASES / "plain/predictions.json", frame, NAMES), TWO)


def test_a_caption_that_was_taken_apart_is_refused(score):
    score("no-hint", "P R -m rouge_l")
    with pytest.raises(ValueError, match="is a single character"):
        evaluate("P", "letters.json")


def test_events_are_cleaned_too(score):
    text = (CASES / EVENTS / "predictions.json").read_text()
    Path("marked.json").write_text(text.replace("hot pan", "hot pan<|im_end|>"))
    assert_scores(score(EVENTS, "marked.json references.json -m dense,soda_c"), {"soda_c": 1})


def test_the_encoding_is_named_once_for_all_files(score):
    Path("korean.csv").write_bytes("id,caption\n7,개가 풀밭을 달린다\n".encode("cp949"))
    Path("korean.json").write_text('{"7": "개가 풀밭을 달린다"}', encoding="utf-8")
    line = "korean.json korean.csv -m rouge_l --tokenizer unicode"
    assert "with --encoding" in score("plain", line, status=1).stderr
    assert "korean.json: The file cannot be read" in score("plain", f"{line} --encoding cp949", status=1).stderr
    Path("korean.json").write_text('{"7": "개가 풀밭을 달린다"}', encoding="cp949")
    assert_scores(score("plain", f"{line} --encoding cp949"), {"rouge_l": 1})


def test_a_named_encoding_does_not_garble_the_file_that_is_utf8(score):
    Path("truth.csv").write_bytes("id,caption\n7,çocuk koşuyor\n".encode("cp1254"))
    Path("own.json").write_text('{"7": "çocuk koşuyor"}', encoding="utf-8")
    assert "own.json is UTF-8" in score("plain", "own.json truth.csv -m rouge_l --encoding cp1252", status=1).stderr


def test_urls_are_read_and_written(run):
    import fsspec

    memory = fsspec.filesystem("memory")
    for name in ("half.json", "refs.json"):
        memory.pipe(f"/command/{name}", Path(name).read_bytes())
    files = "memory://command/half.json memory://command/refs.json"
    run(f"score {files} -m rouge_l --csv memory://command/clips.csv --save memory://command/run.json")
    run("report memory://command/run.json -o memory://command/page.html")
    assert all(memory.size(f"/command/{name}") for name in ("clips.csv", "run.json", "page.html"))
    assert not list(Path().glob("memory*"))
    memory.rm("/command", recursive=True)


def test_the_command_says_that_cider_d_cannot_rank_long_descriptions(run, data):
    folder = data / "long_video/clip_cc"
    result = run("score -m cider_d --intersect", folder / "timechat.json", folder / "clip_cc_dataset.json")
    assert result.stderr.count("cannot rank") == 1
    short = run("score -m cider_d", data / "msvd/s2vt_val_predictions.txt", data / "msvd/sents_val_lc_nopunc.txt")
    assert "cannot rank" not in short.stderr


@pytest.mark.parametrize(
    ("flags", "key", "expected"),
    [
        ("-m novel_captions --set novel_captions.training=@korean.csv --tokenizer unicode", "novel_captions", 0),
        ("-m chair --set chair.objects=labels.json --set chair.with_references=false", "chair_own_words_recall", 1),
    ],
)
def test_the_encoding_reaches_the_files_of_a_metric(run, flags, key, expected):
    Path("korean.csv").write_bytes("id,caption\n7,a small 강아지 runs home\n".encode("cp949"))
    Path("labels.json").write_bytes('{"7": ["강아지"]}'.encode("cp949"))
    assert json.loads(run(f"score korean.csv {flags} --encoding cp949 --json").stdout)["corpus"][key] == expected
