"""Input as models and loaders really give it, with no option set, through each way in, on one process and on two."""

import json
import unicodedata
import warnings
from pathlib import Path

import pytest
from click.testing import CliRunner
from lightning.pytorch import LightningModule
from torchmetrics import MetricCollection

import capmetrics_lightning
from capmetrics_lightning import (
    BLEU,
    CaptionCleaner,
    CaptionEvaluator,
    CaptionScorer,
    CaptionWarning,
    CIDErD,
    CIDErDReward,
    CIDErRReward,
    Event,
    FunctionMetric,
    InputWarning,
    MetricReward,
    Report,
    RewardMix,
    RougeL,
    SODA_c,
    TRLReward,
    VerlReward,
    WithheldWarning,
    compat,
    evaluate,
    human_baseline,
)
from capmetrics_lightning.cli.main import main
from tests.callbacks.scripted import loader, make_ddp_trainer, make_trainer
from tests.support.datasets import msrvtt_test
from tests.text.test_cleaning import HIDING, WRAPPED

PREDICTIONS = {
    "c0": "A goat climbs a wooden ramp.",
    "c1": "A woman is painting a small boat.",
    "c2": "Two boys fly a kite.",
}
REFERENCES = {
    "c0": ["A brown goat climbs a wooden ramp.", "A goat walks up a ramp."],
    "c1": ["A woman paints a small blue boat.", "Someone is painting a boat blue."],
    "c2": ["Two boys fly a red kite on a hill.", "Children are flying a kite."],
}
# From pycocoevalcap 1.2, as are the other values unless a test works them out.
PLAIN = {"bleu_4": 0.616489, "meteor": 0.414623, "rouge_l": 0.768007, "cider_d": 3.228975}
CHINESE = {
    "c0": ["一只山羊爬上木坡。", "山羊走上斜坡。"],
    "c1": ["一个女人在给小船刷漆。", "有人把船刷成蓝色。"],
    "c2": ["两个男孩在放风筝。", "孩子们在山上放风筝。"],
}
HINDI = ["एक बकरी लकड़ी की ढलान पर चढ़ रही है", "एक औरत छोटी नाव को रंग रही है", "दो लड़के पतंग उड़ा रहे हैं"]
KOREAN = ["염소가 나무 경사로를 오른다", "여자가 작은 배를 칠하고 있다", "두 소년이 연을 날리고 있다"]
PERFECT = {"bleu_4": 1, "rouge_l": 1, "cider_d": 10}
THINKING = "<think>It may be a sheep.</think><answer>{}</answer>"


def wrapped(form, captions=PREDICTIONS):
    return {name: form.format(caption) for name, caption in captions.items()}


def each(change, references=REFERENCES):
    return {name: change(texts) for name, texts in references.items()}


def by_number(values):
    return {f"c{number}": value for number, value in enumerate(values)}


MARKED = each(lambda texts: [f"startseq {text} endseq" for text in texts])
CASES = {
    "end token": (wrapped("{}<|im_end|>"), REFERENCES, PLAIN),
    "reasoning": (wrapped(THINKING), REFERENCES, PLAIN),
    "fenced JSON": (wrapped('```json\n{{"caption": "**{}**"}}\n```'), REFERENCES, PLAIN),
    "blank references": (PREDICTIONS, each(lambda texts: ["", *texts, " ", "<pad>"]), PLAIN),
    "markers in references": (PREDICTIONS, MARKED, PLAIN),
    "markers on both sides": (wrapped("startseq {} endseq"), MARKED, PLAIN),
    "Chinese": (each(lambda texts: texts[0], CHINESE), CHINESE, {"bleu_4": 1, "cider_d": 5.897504}),
    "Hindi": (by_number(HINDI), by_number([f"{text}।"] for text in HINDI), PERFECT),
    "Korean": (by_number(KOREAN), by_number([unicodedata.normalize("NFD", text)] for text in KOREAN), PERFECT),
}


class Parrot(LightningModule):
    def validation_step(self, batch, batch_idx):
        return {"captions": batch["captions"]}


def rows_of(predictions, references, *, row_a_reference=False):
    lists = each(lambda texts: texts if row_a_reference else [texts], references)
    return [{"ids": name, "captions": predictions[name], "references": one} for name in lists for one in lists[name]]


def validate(rank, folder, rows, metrics=None, batch_size=2):
    evaluator = CaptionEvaluator(metrics=metrics, save=False)
    trainer = (make_trainer if rank is None else make_ddp_trainer)(folder, evaluator)
    trainer.validate(Parrot(), loader(rows, batch_size), verbose=False)
    return evaluator.last_report


def on_one_and_two(two_ranks, *arguments):
    return [validate(None, *arguments), *two_ranks.run(validate, *arguments)]


def command(folder, predictions, references, *flags):
    for name, content in (("p.json", predictions), ("r.json", references)):
        (folder / name).write_text(json.dumps(content))
    return CliRunner().invoke(main, ["score", str(folder / "p.json"), str(folder / "r.json"), "--json", *flags])


def among(corpus, expected, tolerance=1e-6):
    return {key: corpus[key] for key in expected} == pytest.approx(expected, abs=tolerance)


@pytest.mark.filterwarnings("error::capmetrics_lightning.CaptionWarning")
@pytest.mark.parametrize("case", CASES)
def test_every_way_in_gives_the_right_score(case, two_ranks, tmp_path):
    predictions, references, expected = CASES[case]
    bare = CIDErD()
    bare.update(list(predictions.values()), list(references.values()))
    assert bare.compute().item() == pytest.approx(expected["cider_d"], abs=1e-6)
    reports = [
        evaluate(predictions, references),
        *on_one_and_two(two_ranks, tmp_path, rows_of(predictions, references)),
    ]
    result = command(tmp_path, predictions, references)
    assert result.stderr == ""
    for corpus in (json.loads(result.stdout)["corpus"], *(report.corpus for report in reports)):
        assert among(corpus, expected)
        assert ("meteor" in corpus) == (expected is PLAIN)


def test_cleaning_is_counted_and_signed_and_can_be_turned_off(tmp_path):
    predictions = PREDICTIONS | {"c0": THINKING.format(PREDICTIONS["c0"])}
    report = evaluate(predictions, REFERENCES | {"c1": MARKED["c1"], "c2": [*REFERENCES["c2"], ""]})
    assert (report.counts["cleaned"], report.counts["cleaned_references"]) == (1, 2)
    assert report.captions == PREDICTIONS
    assert report.signature == evaluate(PREDICTIONS, REFERENCES).signature
    assert report.signature["clean"] == "CaptionCleaner() revision 2"

    marked, raw = wrapped("startseq {} endseq"), {"bleu_4": 0.655214, "cider_d": 3.524945}
    as_it_is = evaluate(marked, MARKED, ["bleu", CIDErD()], clean=False)
    assert among(as_it_is.corpus, raw)
    assert "clean" not in as_it_is.signature
    assert among(json.loads(command(tmp_path, marked, MARKED, "--no-clean").stdout)["corpus"], raw)
    scorer = CaptionScorer(MARKED, clean=False)
    scorer.update(list(marked.values()), ids=list(marked))
    assert among(scorer.report().corpus, raw)
    mixed = evaluate(marked, MARKED, ["bleu", CIDErD(clean=False)])
    assert among(mixed.corpus, {"bleu_4": PLAIN["bleu_4"], "cider_d": raw["cider_d"]})
    assert mixed.signature["metrics"]["cider_d"]["clean"] == "none"
    # Two of four words, and a blank reference.
    assert compat.Rouge().compute_score({0: ["<s> a dog </s>", ""]}, {0: ["<s> two cats </s>"]})[0] == pytest.approx(
        0.5
    )


def test_metrics_that_clean_differently_share_no_state():
    collection = MetricCollection({"cleaned": RougeL(beta=1), "raw": RougeL(beta=1, clean=False)})
    for caption in ("a dog", "a dog </s> again"):
        collection.update([caption], [["a dog"]])
    assert {key: value.item() for key, value in collection.compute().items()} == pytest.approx(
        {"cleaned": 1, "raw": 5 / 6}
    )


def test_a_dialogue_stays_whole_where_the_references_are_dialogues():
    text = "A chat is on screen.\nUser: hello there"
    assert evaluate([text], [[text]], ["rouge_l"]).corpus == {"rouge_l": 1}


def test_a_clip_with_only_blank_references_is_skipped():
    report = evaluate(["a dog", "a cat"], [["a dog"], ["", " "]], ["rouge_l"])
    assert (report.corpus, report.counts["skipped"]) == ({"rouge_l": 1}, 1)


def test_events_and_the_human_baseline_are_cleaned():
    predicted, true = [Event(0, 5, "a dog runs<|im_end|>")], [Event(0, 5, "<start> a dog runs <end>")]
    report = SODA_c().evaluate([predicted], [true])
    assert report.corpus["soda_c"] == pytest.approx(1)
    assert (report.counts["cleaned"], report.counts["cleaned_references"]) == (1, 1)
    assert human_baseline({"a": ["a dog", "<s> a dog", ""]}, ["rouge_l"]).corpus == {"rouge_l": 1}


@pytest.mark.parametrize("make", [CIDErDReward, CIDErRReward, lambda references: MetricReward("rouge_l", references)])
def test_a_reward_pays_a_wrapped_caption_in_full_and_hidden_text_never(make):
    caption = "A goat climbs a ramp."
    reward = make({"a": [f"<start> {caption} <end>", ""], "b": ["Two cats sleep."]})
    texts = [form.format(caption) for form in ("{}", *WRAPPED, *HIDING)]
    adapted = TRLReward(RewardMix({"part": reward}, {"part": 1}))(texts, id=["a"] * len(texts))
    by_verl = [VerlReward(reward)(solution_str=text, extra_info={"id": "a"})["score"] for text in texts]
    for full, *rewards in (reward([texts], ["a"])[0].tolist(), adapted, by_verl):
        assert full == pytest.approx(1 if reward.name == "rouge_l" else 10)
        assert rewards[: len(WRAPPED)] == pytest.approx([full] * len(WRAPPED))
        assert max(rewards[len(WRAPPED) :]) < 0.95 * full


def test_the_innermost_choice_of_cleaning_holds():
    def letters(reward=len, **options):
        return TRLReward(reward, **options)(["<b>ab</b></s>"], id=["a"])[0]

    assert (letters(), letters(clean=False), letters(clean=CaptionCleaner("b"))) == (9, 13, 2)
    assert letters(MetricReward(len), clean=False) == letters(FunctionMetric(len, clean=False)) == 13
    assert letters(MetricReward(len, clean=CaptionCleaner("b")), clean=False) == 2


def test_one_clip_has_no_cider(two_ranks, tmp_path):
    predictions, references = {"a": "a dog runs on the grass"}, {"a": ["a dog runs on the grass"]}
    with pytest.warns(WithheldWarning, match="cider_d is withheld.*Score the whole split"):
        report = evaluate(predictions, references)
    report.save(tmp_path / "report.json")
    passes = on_one_and_two(two_ranks, tmp_path, rows_of(predictions, references))
    for one in (Report.load(tmp_path / "report.json"), *passes):
        assert (one.corpus["rouge_l"], "cider_d" in one.corpus, list(one.withheld)) == (1, False, ["cider_d"])
    assert "cider_d" in json.loads(command(tmp_path, predictions, references).stdout)["withheld"]


def test_the_command_refuses_sides_in_different_languages(tmp_path):
    vatex = [{"videoID": name, "enCap": REFERENCES[name], "chCap": CHINESE[name]} for name in CHINESE]
    predictions = CASES["Chinese"][0]
    for flags in ((), ("--tokenizer", "chinese")):
        result = command(tmp_path, predictions, vatex, *flags)
        assert result.exit_code == 1
        assert "differ in language" in result.stderr
        assert "--reference-field chCap" in result.stderr
    result = command(tmp_path, predictions, vatex, "--reference-field", "chCap")
    assert among(json.loads(result.stdout)["corpus"], CASES["Chinese"][2])


def test_unknown_words_score_nothing_and_get_a_note():
    with pytest.warns(InputWarning, match="<unk>"):
        report = evaluate(dict.fromkeys(REFERENCES, "<unk> <unk> the <unk>"), REFERENCES, ["rouge_l", "cider_d"])
    assert report.corpus == {"rouge_l": 0, "cider_d": 0}


def test_a_list_of_one_file_of_plain_captions(tmp_path):
    command(tmp_path, PREDICTIONS, REFERENCES)
    assert among(evaluate(str(tmp_path / "p.json"), [str(tmp_path / "r.json")]).corpus, PLAIN)


def test_a_callback_says_a_warning_once_in_all_its_passes():
    scorer = CaptionScorer(REFERENCES, ["cider_d"])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for name in REFERENCES:
            scorer.update([PREDICTIONS[name]], ids=[name])
            assert list(scorer.report().withheld) == ["cider_d"]
    assert [warning.category for warning in caught] == [WithheldWarning]


def test_every_warning_has_a_type():
    package = Path(capmetrics_lightning.__file__).parent
    direct = [path.name for path in package.rglob("*.py") if "warnings.warn(" in path.read_text(encoding="utf-8")]
    assert direct == ["warning_types.py"]
    assert issubclass(WithheldWarning, CaptionWarning)


# A row for each clip and reference.


def test_rows_of_one_clip_are_pooled(two_ranks, tmp_path):
    # The sampler pads these seven rows, and two annotators of the last clip wrote the same.
    references = REFERENCES | {"c2": [*REFERENCES["c2"], REFERENCES["c2"][1]]}
    rows, expected = rows_of(PREDICTIONS, references, row_a_reference=True), evaluate(PREDICTIONS, references)
    reports = on_one_and_two(two_ranks, tmp_path, rows) + on_one_and_two(two_ranks, tmp_path, rows[::-1], None, 3)
    for report in reports:
        assert report.corpus == pytest.approx(expected.corpus, abs=1e-12)
        assert report.signature == reports[0].signature
    assert (reports[0].counts["scored"], reports[0].counts["repeated"]) == (3, 4)
    table = [{"video_id": row["ids"], "prediction": row["captions"], "reference": row["references"]} for row in rows]
    assert evaluate(table).corpus == pytest.approx(expected.corpus, abs=1e-12)


def score_by_batches(rank, rows):
    """As Accelerate does, the ranks take batches in turn, and the first rows fill the last round."""
    scorer, padded = CaptionScorer(), (rows + rows)[: -(-len(rows) // 8) * 8]
    for start in range(4 * rank, len(padded), 8):
        batch = padded[start : start + 4]
        scorer.update(
            *([row[key] for row in batch] for key in ("captions", "references")), ids=[row["ids"] for row in batch]
        )
    return scorer.report()


def test_a_loop_of_ones_own_pools_without_its_padding(two_ranks):
    rows = rows_of(PREDICTIONS, REFERENCES, row_a_reference=True)
    for report in two_ranks.run(score_by_batches, [rows[0], *rows[2:], rows[1]]):
        assert among(report.corpus, PLAIN)


def test_a_bare_metric_refuses_rows_of_one_clip():
    metric = BLEU()
    metric.update(["a dog", "a dog"], [["a dog"], ["a puppy"]], ids=["a", "a"])
    with pytest.raises(ValueError, match=r"1 ids come with different references.*'a'"):
        metric.compute()


def test_without_ids_a_sampler_s_padding_is_dropped(two_ranks, tmp_path):
    rows = [{"captions": PREDICTIONS[name], "references": REFERENCES[name]} for name in PREDICTIONS]
    alone, *together = on_one_and_two(two_ranks, tmp_path, rows)
    assert among(alone.corpus, PLAIN)
    assert [(report.samples, report.counts["repeated"]) for report in together] == [(alone.samples, 1)] * 2
    with pytest.raises(ValueError, match="found 'video_id' but no 'ids'"):
        validate(None, tmp_path, [row | {"video_id": "a"} for row in rows])


def test_rows_of_one_clip_without_ids_get_no_score_and_keep_their_captions(two_ranks, tmp_path):
    rows = rows_of(PREDICTIONS, REFERENCES, row_a_reference=True)
    for report in on_one_and_two(
        two_ranks, tmp_path, [{"captions": row["captions"], "references": row["references"]} for row in rows]
    ):
        assert (report.corpus, set(report.captions.values())) == ({}, set(PREDICTIONS.values()))
        assert "no ids and one reference each" in report.withheld["bleu"]


def test_pooled_rows_stay_as_they_are_for_a_metric_that_does_not_clean(tmp_path):
    rows = rows_of(PREDICTIONS, MARKED, row_a_reference=True)
    report = validate(None, tmp_path, rows, ["bleu", CIDErD(clean=False)])
    assert among(report.corpus, {"bleu_4": PLAIN["bleu_4"], "cider_d": 2.680870})


# Real data.


@pytest.fixture(scope="module")
def vidil(data):
    predictions, references = msrvtt_test(data)
    ids = list(references)[:500]
    return {name: predictions[name] for name in ids}, {name: references[name] for name in ids}


@pytest.mark.parametrize(("form", "padding"), [("{}<|im_end|>", []), (THINKING, []), ("{}", [""] * 10)])
def test_vidil_wrapped_or_padded(vidil, form, padding, two_ranks, tmp_path):
    predictions, references = wrapped(form, vidil[0]), each(lambda texts: texts + padding, vidil[1])
    passes = on_one_and_two(two_ranks, tmp_path, rows_of(predictions, references), ["cider_d"], 64)
    for report in (evaluate(predictions, references, ["cider_d"]), *passes):
        assert among(report.corpus, {"cider_d": 0.413}, 5e-4)


def test_vidil_with_a_row_for_each_reference(vidil, two_ranks, tmp_path):
    for report in on_one_and_two(two_ranks, tmp_path, rows_of(*vidil, row_a_reference=True), ["bleu", "cider_d"], 256):
        assert among(report.corpus, {"bleu_4": 0.264264, "cider_d": 0.412825})


def test_a_reference_in_tags_beats_a_stock_phrase(vidil):
    name, references = next(iter(vidil[1].items()))
    reward = TRLReward(CIDErDReward(vidil[1]))
    tagged, bare, stock = reward([THINKING.format(references[0]), references[0], "a man is talking"], id=[name] * 3)
    assert tagged == bare > stock


def test_msvd_in_chinese(data, two_ranks, tmp_path):
    clips = capmetrics_lightning.References.load(data / "msvd/msvd_cn_captions_release_utf8.csv", "all")
    ids = list(clips)[:300]
    predictions, references = {name: clips[name][0] for name in ids}, {name: list(clips[name][1:]) for name in ids}
    for report in (
        evaluate(predictions, references),
        *on_one_and_two(two_ranks, tmp_path, rows_of(predictions, references), None, 64),
    ):
        assert among(report.corpus, {"cider_d": 2.53}, 5e-3)
        assert "meteor" not in report.corpus
    rewards = CIDErDReward(references, append_eos=False)([[text] for text in predictions.values()], ids)
    assert rewards.mean().item() == pytest.approx(2.53, abs=5e-3)
