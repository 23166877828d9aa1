import csv
import json

import pytest

from capmetrics_lightning import References, load_predictions
from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.loading import read_entries
from capmetrics_lightning.data.pairing import with_ids_of
from capmetrics_lightning.video.folder import VideoFolder


@pytest.mark.parametrize(
    ("predicted", "true"),
    [
        (["397133", "42"], ["000000397133.jpg", "000000000042.jpg"]),
        (["COCO_val2014_000000000042.jpg"], ["42", "43"]),
        (["a/1.mp4", "b/1.mp4"], ["/data/a/1.avi", "/data/b/1.avi"]),
        (["C:\\clips\\video7.mp4"], ["video7", "video8"]),
        (["QOlSCBRmfWY"], ["v_QOlSCBRmfWY"]),
        (["YQOlSCBRmfWY.wav", "YYOlSCBRmfWY.wav"], ["QOlSCBRmfWY", "YOlSCBRmfWY"]),
    ],
)
def test_ids_that_differ_in_spelling_are_matched_with_a_note(predicted, true):
    with pytest.warns(UserWarning, match="spelled differently"):
        assert list(with_ids_of(dict.fromkeys(true), dict.fromkeys(predicted))) == true[: len(predicted)]


@pytest.mark.parametrize(
    ("predicted", "true"),
    [
        (["1"], ["a/1.mp4", "b/1.mp4"]),
        (["7"], ["video7"]),
        (["007", "07"], ["7.jpg"]),
        (list("012"), ["1.jpg", "9.jpg"]),
    ],
)
def test_ids_that_may_be_other_clips_are_left_alone(predicted, true):
    assert list(with_ids_of(dict.fromkeys(true), dict.fromkeys(predicted))) == predicted


def test_media_are_found_under_another_spelling(tmp_path):
    for name in ("000000397133.jpg", "COCO_val2014_000000000042.jpg", "video7.mp4", "05.jpg", "005.jpg"):
        (tmp_path / name).touch()
    folder = VideoFolder(tmp_path)
    with pytest.warns(UserWarning, match="'397133' with '000000397133.jpg'"):
        found = [folder.find(name, name).name for name in ("397133", "42", "../clips/video7.avi")]
    assert found == ["000000397133.jpg", "COCO_val2014_000000000042.jpg", "video7.mp4"]
    assert isinstance(folder.find("7", "7"), Exception)
    with pytest.raises(ValueError, match="several videos"):
        folder.find("5", "5")
    with pytest.raises(ValueError, match="could be the video of '42' or of '042'"):
        folder.find("042", "042")


def test_keep_first_is_not_advised_for_clips_of_one_video(tmp_path):
    rows = [{"video": "v", "part": part, "prediction": text} for part, text in enumerate(["a dog", "a cat"])]
    with pytest.raises(ValueError, match=r"differ in 'part'.*id_field=") as error:
        load_predictions(rows)
    assert "keep_first" not in str(error.value)
    assert load_predictions(rows, id_field="video,part") == {"v_0": "a dog", "v_1": "a cat"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('clip 7.mp4\t[{"caption": "a dog", "conf": 0.3}]', {"clip 7.mp4": "a dog"}),
        ("# An id and its text, one a line\n#\n\nv_5_15 a dog\n", {"v_5_15": "a dog"}),
        ("m7" + "\t00.00.51.926" * 4 + "\ta dog", {"m7": "a dog"}),
        ("image,actual,predicted\n7,a cat sleeps here,a dog", {"7": "a dog"}),
        ('{"gts": {"7": ["a cat"]}, "res": {"7": ["a dog"]}}', {"7": "a dog"}),
        ('{"overall": {"CIDEr": 1}, "imgToEval": {"7": {"CIDEr": 1, "caption": "a dog"}}}', {"7": "a dog"}),
        ('[{"image_id": 7, "caption": "a dog", "mscoco_generated_words": ["dog"]}]', {"7": "a dog"}),
        ('{"7": [{"timestamp": [0, 1], "sentence": "a dog", "pred_event_count": 1}]}', {"7": [(0, 1, "a dog")]}),
    ],
    ids=["blank in a name", "MSVD", "LSMDC", "actual", "gts and res", "neuraltalk2", "CHAIR", "PDVC"],
)
def test_what_other_tools_write(tmp_path, text, expected):
    (tmp_path / "file").write_text(text)
    assert load_predictions(tmp_path / "file") == expected


@pytest.mark.parametrize("title", ["```json", "// exported", "Output of the run"])
def test_json_under_a_title_is_not_read_as_one_caption_a_line(tmp_path, title):
    (tmp_path / "file").write_text(f"{title}\n{json.dumps({'7': 'a dog'}, indent=1)}")
    with pytest.raises(ValueError, match=title):
        read_entries(tmp_path / "file", Wanted("predictions", is_paired=True), None)


@pytest.mark.parametrize("spell", [repr, json.dumps])
def test_a_cell_of_3000_references(tmp_path, spell):
    references = [f"a dog, the {number}th, runs over the grass to the man who calls it" for number in range(3000)]
    with (tmp_path / "cell.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "captions"), (7, spell(references))])
    assert References.load(tmp_path / "cell.csv")["7"] == tuple(references)
