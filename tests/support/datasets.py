"""Real predictions and references from the folder of public test data, as ({id: caption}, {id: [references]})."""

import json
import zipfile


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def msrvtt_test(data):
    with zipfile.ZipFile(data / "msrvtt/test_videodatainfo.json.zip") as archive:
        sentences = json.loads(archive.read("test_videodatainfo.json"))["sentences"]
    references = {}
    for sentence in sentences:
        references.setdefault(sentence["video_id"], []).append(sentence["caption"])
    vidil = read_json(data / "msrvtt/vidil_predictions.json")
    return {clip: vidil[clip][0] for clip in references}, references


def msvd_val(data):
    references = {}
    for line in (data / "msvd/sents_val_lc_nopunc.txt").read_text(encoding="utf-8").splitlines():
        clip, _, caption = line.partition("\t")
        references.setdefault(clip, []).append(caption)
    rows = (line.split("\t") for line in (data / "msvd/s2vt_val_predictions.txt").read_text().splitlines())
    return {clip: caption for _, clip, caption in rows}, references


def coco_sample(data):
    items = read_json(data / "spice/coco_fakecap_input.json")
    return (
        {str(item["image_id"]): item["test"] for item in items},
        {str(item["image_id"]): item["refs"] for item in items},
    )


def activitynet_paragraphs(data):
    """BMT's sentences of a video, joined in order of time, against the paragraphs of both annotators."""
    events = read_json(data / "activitynet/bmt_results_val_1_e26.json")["results"]
    files = [read_json(data / f"activitynet/anet_entities_val_{number}_para.json") for number in (1, 2)]
    videos = [video for video in files[0] if video in events]
    in_time_order = {video: sorted(events[video], key=lambda event: event["timestamp"]) for video in videos}
    return (
        {video: " ".join(event["sentence"] for event in in_time_order[video]) for video in videos},
        {video: [file[video] for file in files if video in file] for video in videos},
    )
