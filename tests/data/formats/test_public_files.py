"""The numbers of clips and captions are those that come with the public data."""

import pytest

from capmetrics_lightning import EventReferences, References, load_predictions

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("name", "clips", "captions"),
    [
        ("msrvtt/test_videodatainfo.json.zip", 2990, 59_800),
        ("msrvtt/sgn_val.json", 497, 9940),
        ("msrvtt/msrvtt_val_cocofmt.json", 497, 9940),
        ("msrvtt/blip_frame_captions.json", 10_000, None),
        ("msvd/sents_val_lc_nopunc.txt", 100, 4290),
        ("msvd/sgn_val.csv", 100, 4291),
        ("msvd/msvd_cn_captions_release_utf8.csv", 1970, 11_758),
        ("vatex/vatex_en_c_val_release.jsonl", 3000, 30_000),
        ("activitynet/val_1.json", 17_505, 17_505),
        ("activitynet/anet_entities_val_1_para.json", 2460, 2460),
        ("charades/Charades_v1_test.csv", 1863, None),
        ("tacos/test.json", 4001, 4001),
        ("youcook2/yc2_annotations_trainval.json", 13_829, 13_829),
        ("coco/karpathy_ref.json", 5000, 20_010),
        ("coco/karpathy_cand.json", 5000, 20_000),
        ("spice/coco_fakecap_input.json", 1000, 5005),
        ("human/flickr8k/flickr8k.json", 1000, 5000),
        ("human/vatex_eval_vid_cans_score_dict.json", 3000, 27_000),
        ("cider_df/msvd_val_proprocessedtokens.json", 100, None),
        ("images/tiny_coco/captions_val2017.json", 50, 250),
        ("images/clipscore_example/refs.json", 2, 6),
    ],
)
def test_references(data, name, clips, captions):
    references = References.load(data / name, split="all")
    assert clips in (None, len(references))
    assert captions in (None, sum(map(len, references.values())))


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("msrvtt/vidil_predictions.json", 10_000),
        ("msvd/s2vt_val_predictions.txt", 100),
        ("coco/captions_val2014_fakecap_results.json", 1000),
        ("activitynet/bmt_results_val_1_e26.json", 4483),
    ],
)
def test_predictions(data, name, count):
    assert len(load_predictions(data / name)) == count


def test_the_two_annotations_of_activitynet_stay_apart(data):
    events = EventReferences.load(data / "activitynet/val_1.json", data / "activitynet/val_2.json")
    by_file = list(zip(*events.values(), strict=True))
    assert [sum(map(bool, videos)) for videos in by_file] == [4917, 4885]
    assert [sum(map(len, videos)) for videos in by_file] == [17_505, 17_031]
