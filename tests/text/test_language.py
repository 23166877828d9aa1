import pytest

from capmetrics_lightning import BLEU, METEOR, METEOR2005, CLIPScore, RougeL
from capmetrics_lightning.encoders.clip import from_open_clip
from capmetrics_lightning.text.tokenizers.language import warn_of_wrong_tokenizer, warn_unless_english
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
        ("ptb", "ಒಬ್ಬ ವ್ಯಕ್ತಿ", "tokenizer='unicode'"),
    ],
)
def test_a_tokenizer_that_cannot_find_the_words_names_the_remedy(tokenizer, text, remedy):
    for caption, reference in ((text, ENGLISH), (ENGLISH, text)):
        with pytest.warns(UserWarning, match=remedy):
            BLEU(tokenizer=tokenizer).update([caption], [[reference]])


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
    RougeL(tokenizer=tokenizer).update([text], [[text]])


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
    with pytest.warns(UserWarning, match="X is made for English"):
        warn_unless_english("X", [ENGLISH, text] * 32, [])


@pytest.mark.parametrize("kind", [METEOR, METEOR2005])
def test_meteor_is_for_english(kind):
    with pytest.warns(UserWarning, match=f"{kind.__name__} is made for English"):
        kind(tokenizer="chinese").update([CHINESE], [[CHINESE]])


def test_openais_clip_is_for_english_and_another_may_not_be(monkeypatch):
    other = CLIPScore(TINY_CLIP)
    other.update(["ein Mann"], videos=[video(0, 0)])
    monkeypatch.setattr(from_open_clip, "load_published", lambda *_: other.encoder.shared.source.load())
    with pytest.warns(UserWarning, match="CLIPScore is made for English"):
        CLIPScore("ViT-tiny:openai").update(["ein Mann"], videos=[video(0, 0)])


def check_both(captions, references):
    warn_unless_english("X", captions, references)
    warn_of_wrong_tokenizer("ptb", captions, references)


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
def test_a_stray_word_or_symbol_is_silent(text):
    check_both([text], [[text]])


def test_a_stray_foreign_text_is_silent():
    check_both([CHINESE] + [ENGLISH] * 7, [["un hombre toca la guitarra", ENGLISH]] + [[ENGLISH] * 2] * 7)
    check_both([], [])


@pytest.mark.parametrize("load", [msrvtt_test, msvd_val, coco_sample])
def test_english_data_sets_are_silent_even_clip_by_clip(data, load):
    predictions, references = load(data)
    for clip, caption in predictions.items():
        check_both([caption], [references[clip]])
