import pytest

from capmetrics_lightning import (
    BLEU,
    METEOR,
    METEOR2005,
    CIDErD,
    CIDErDReward,
    CIDErR,
    CIDErRReward,
    CLIPScore,
    DocumentFrequencies,
    MetricReward,
    RougeL,
    TRLReward,
    WithheldWarning,
    evaluate,
    select_consensus,
)
from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.encoders.clip import from_open_clip
from capmetrics_lightning.text.tokenizers.language import Language, clip_languages, language_of
from tests.support.datasets import coco_sample, msrvtt_test, msvd_val
from tests.support.samples import video
from tests.support.tiny_clip import TINY_CLIP

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CHINESE, THAI, ENGLISH = "一个女人在厨房里切面包。", "ผู้ชายกำลังเล่นกีตาร์", "a man plays the guitar"


@pytest.mark.parametrize(
    ("tokenizer", "text", "remedy"),
    [
        ("ptb", CHINESE, "tokenizer='chinese'"),
        ("none", CHINESE, "tokenizer='chinese'"),
        ("unicode", "男の人がギターを弾いている", "tokenizer='chinese'"),
        ("ptb", THAI, "word segmenter"),
        ("chinese", THAI, "word segmenter"),
        ("auto", THAI, "word segmenter"),
        ("ptb", "ಒಬ್ಬ ವ್ಯಕ್ತಿ", "tokenizer='unicode'"),
    ],
)
def test_a_tokenizer_that_cannot_find_the_words_gives_no_score_and_the_remedy(tokenizer, text, remedy):
    metric = RougeL(tokenizer=tokenizer)
    metric.update([text], [[text]])
    with pytest.warns(WithheldWarning, match=remedy):
        assert metric.compute().isnan()
    assert remedy in metric.report().withheld["rouge_l"]
    for make in (lambda clips: CIDErDReward(clips, tokenizer=tokenizer), lambda clips: MetricReward(metric, clips)):
        with pytest.raises(ValueError, match=remedy):
            make({"a": [text], "b": [text * 2]})


@pytest.mark.parametrize(
    ("tokenizer", "text"),
    [
        ("chinese", CHINESE),
        (list, CHINESE),
        ("none", "一个 女人 在 中华人民共和国 切 面包"),
        ("none", "ผู้ชาย กำลัง เล่น กีตาร์"),
        ("ptb", "мужчина играет на гитаре"),
    ],
)
def test_a_fitting_tokenizer_is_silent(tokenizer, text):
    assert RougeL(tokenizer=tokenizer).evaluate([text], [[text]]).corpus == {"rouge_l": 1}


# Each caption has four of its reference's five words, in order.
PAIRS = {
    "chinese": ("男孩玩iPad。", "男孩在玩iPad"),
    "digits": ("有3个人", "有 3 个人跑"),
    "name": ("Taylor Swift唱歌", "Taylor Swift在唱歌"),
    "segmented": ("一个 女人 切 面包 。", "一个 女人 在 切 面包"),
    "hindi": ("एक आदमी गिटार बजा।", "एक आदमी गिटार बजा रहा"),
    "english": ("It isn't here.", "it is n't here now"),
}


def test_the_default_tokenizer_follows_each_clip_in_any_batch(tmp_path):
    captions, references = ({name: pair[side] for name, pair in PAIRS.items()} for side in (0, 1))
    references = {name: [text] for name, text in references.items()}
    together = evaluate(captions, references, [BLEU(max_order=1), RougeL(beta=1), "cider_d", "cider_r"])
    assert together.samples["rouge_l"] == pytest.approx(dict.fromkeys(PAIRS, 8 / 9))
    assert together.signature["metrics"]["bleu"]["tokenizer"] == "chinese+ptb+unicode"
    for kind, reward in ((CIDErD, CIDErDReward), (CIDErR, CIDErRReward)):
        metric = kind()
        for name, caption in captions.items():
            metric.update([caption], references, ids=[name])
        expected = together.samples[metric.name]
        assert metric.report().samples[metric.name] == expected
        rewards = reward(references, append_eos=False)([[text] for text in captions.values()], list(captions))
        assert rewards.flatten().tolist() == pytest.approx([expected[name] for name in captions])
    CIDErDReward(references).save(tmp_path / "index")
    loaded = CIDErDReward.load(tmp_path / "index")
    assert loaded(list(references.values()), list(references)).flatten().tolist() == pytest.approx([10] * len(PAIRS))
    by_column = TRLReward(loaded, references_column="references")
    assert by_column([CHINESE[:-1]], references=[[CHINESE]]) == pytest.approx([10])
    fixed = CIDErD(frequencies=DocumentFrequencies.build(references))
    assert evaluate(captions, references, fixed).corpus["cider_d"] == pytest.approx(together.corpus["cider_d"])


def test_a_tokenizer_for_the_call_overrides_the_default_and_not_a_metric_s_own():
    metrics = ["rouge_l", RougeL(name="given"), RougeL(name="own", tokenizer="unicode")]
    report = evaluate(["A dog"], [["a dog"]], metrics, tokenizer="none")
    assert report.corpus == pytest.approx({"rouge_l": 0.5, "given": 0.5, "own": 1})
    assert metrics[1].tokenizer.name == "auto"


def test_consensus_finds_chinese_words_and_ignores_tags():
    pools = [["猫在睡觉", "男孩在跑步", "男孩在跑", "女孩在跑步"], ["<think>a b c</think>rain", "a b c", "a b c</s>"]]
    assert select_consensus(pools, "bleu", key="bleu_1").indices.tolist()[1] == 1
    assert select_consensus(pools, "bleu", key="bleu_2").captions[0] == "男孩在跑步"


@pytest.mark.parametrize(
    ("caption", "reference", "reason"),
    [
        (CHINESE, ENGLISH, "differ in language"),
        (ENGLISH, CHINESE, "differ in language"),
        ("Un hombre toca la guitarra.", ENGLISH, "differ in language"),
        (CHINESE, "一个 女人 在 切 面包", "Segment both alike"),
    ],
)
def test_sides_that_cannot_match_get_no_score(caption, reference, reason):
    with pytest.warns(WithheldWarning, match=reason):
        assert BLEU().evaluate([caption], [[reference]]).corpus == {}


def test_a_few_captions_in_another_language_just_score_badly():
    assert RougeL().evaluate([CHINESE, ENGLISH], [[ENGLISH]] * 2).corpus == {"rouge_l": 0.5}


@pytest.mark.parametrize(
    "text",
    [
        CHINESE,
        "мужчина играет на гитаре",
        "एक आदमी गिटार बजा रहा है",
        "Un hombre toca la guitarra.",
        "Ein Mann spielt in einem Park Gitarre.",
        "Une femme coupe du pain.",
        "Một người đàn ông đang chơi đàn",
    ],
)
def test_other_languages_are_noticed(text):
    assert language_of(text) not in (Language.ENGLISH, Language.NO_LETTERS)


@pytest.mark.parametrize("kind", [METEOR, METEOR2005])
def test_meteor_is_for_english(kind):
    with pytest.warns(WithheldWarning, match="is withheld. It is made for English"):
        assert kind(tokenizer="chinese").evaluate([CHINESE], [[CHINESE]]).corpus == {}


def test_a_reward_for_english_skips_a_foreign_clip_and_scores_a_foreign_caption():
    reward = MetricReward("meteor", {"odd": [CHINESE], **{str(number): [ENGLISH] for number in range(10)}})
    with pytest.warns(UserWarning, match="made for English"):
        rewards = reward.parts_or_nan([[CHINESE, ENGLISH], [CHINESE, ENGLISH]], ["odd", "0"])["total"]
    assert rewards[0].isnan().all()
    assert rewards[1].tolist() == [0, 1]


def test_openais_clip_is_for_english_and_another_may_not_be(monkeypatch):
    other = CLIPScore(TINY_CLIP)
    assert other.evaluate(["ein Mann"], videos=[video(0, 0)]).corpus
    monkeypatch.setattr(from_open_clip, "load_published", lambda *_: other.encoder.name.load())
    with pytest.warns(UserWarning, match="made for English"):
        assert not CLIPScore("ViT-tiny:openai").evaluate(["ein Mann"], videos=[video(0, 0)]).corpus


@pytest.mark.parametrize(
    "text",
    [
        "a sign says 欢迎光临北京大学 above the door",
        "a piñata at the café ☕ costs 5 €",
        "a man cooks chili con carne in los angeles",
        "tour de france",
        "😀",
        "",
    ],
)
def test_a_stray_word_or_symbol_is_english(text):
    assert language_of(text) in (Language.ENGLISH, Language.NO_LETTERS)


def test_a_stray_foreign_reference_or_clip_changes_nothing():
    assert clip_languages([ClipReferences([CHINESE, ENGLISH])]) == [Language.ENGLISH]
    assert "meteor" in evaluate([ENGLISH] * 11, [[CHINESE]] + [[f"{ENGLISH} {n}"] for n in range(10)]).corpus


@pytest.mark.parametrize("load", [msrvtt_test, msvd_val, coco_sample])
def test_every_clip_of_english_data_sets_is_english(data, load):
    assert set(clip_languages(list(map(ClipReferences, load(data)[1].values())))) == {Language.ENGLISH}
