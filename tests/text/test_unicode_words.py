import csv
import unicodedata
from itertools import groupby

import pytest
from hypothesis import given, strategies

from capmetrics_lightning import BLEU, CIDErD, RougeL, evaluate
from capmetrics_lightning.text.tokenizers.unicode_words import chinese_tokenize, unicode_tokenize
from tests.support.oracle_counting import oracle_scores


@pytest.mark.parametrize("tokenize", [unicode_tokenize, chinese_tokenize])
@pytest.mark.parametrize(
    ("caption", "tokens"),
    [
        ("Мужчина играет, на ГИТАРЕ!", "мужчина играет на гитаре"),
        ("लड़की किताब पढ़ती है।", "लड़की किताब पढ़ती है"),
        ("ผู้ชาย เล่น กีตาร์", "ผู้ชาย เล่น กีตาร์"),
        ("ผู้ชาย\u200bเล่น", "ผู้ชาย เล่น"),
        ("ಒಬ್ಬ ವ್ಯಕ್ತಿ", "ಒಬ್ಬ ವ್ಯಕ್ತಿ"),
        ("\u200fرَجُل، يعزف؟", "رَجُل يعزف"),
        ("می\u200cرود", "می\u200cرود"),
        ("남자가 기타를 친다.", "남자가 기타를 친다"),
        ("L’homme au 'cafe\u0301'", "l'homme au café"),
        ("Fuß\u00adball-Spiel_zwei", "fußball spiel zwei"),
        ("3.5 km, 1,000 m. 2, 3.", "3.5 km 1,000 m 2 3"),
        ("ＴＶ１ ❤\ufe0f 👨\u200d👩", "tv1"),
        (" \n…", ""),
    ],
)
def test_words_stay_whole_and_punctuation_goes(tokenize, caption, tokens):
    assert tokenize([caption]) == [tokens]


@pytest.mark.parametrize(
    ("caption", "tokens"),
    [
        ("男孩用iPhone拍了3.5秒。", "男 孩 用 iphone 拍 了 3.5 秒"),
        ("数1，2、《𠮷》", "数 1 2 𠮷"),
        ("猫か\u3099ｷﾞﾀｰ・を", "猫 が ギ タ ー を"),
    ],
)
def test_chinese_is_split_into_characters(caption, tokens):
    assert chinese_tokenize([caption]) == [tokens]


@given(strategies.text())
def test_tokens_are_joined_by_single_spaces(caption):
    for tokens in unicode_tokenize([caption]) + chinese_tokenize([caption]):
        assert tokens == " ".join(tokens.split())


def split_by_character_name(text):
    def kind(character):
        return (
            "han"
            if unicodedata.name(character, "").startswith(("CJK UNIFIED", "HIRAGANA LETTER"))
            else character.isalnum()
        )

    runs = groupby(unicodedata.normalize("NFKC", text).lower(), kind)
    return " ".join((" " if found == "han" else "").join(run) for found, run in runs if found)


@pytest.mark.filterwarnings("error")
def test_chinese_msvd_agrees_with_pycocoevalcap_on_text_split_another_way(data):
    clips = {}
    with (data / "msvd/msvd_cn_captions_release_utf8.csv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            clips.setdefault(row["video_id"], []).append(row["sentence"])
    clips = {clip: texts for clip, texts in clips.items() if len(texts) > 1}
    metrics = [kind(tokenizer="chinese") for kind in (BLEU, RougeL, CIDErD)]
    report = evaluate(
        {c: texts[0] for c, texts in clips.items()}, {c: texts[1:] for c, texts in clips.items()}, metrics
    )
    split = [list(map(split_by_character_name, texts)) for texts in clips.values()]
    for key, (corpus, samples) in oracle_scores([texts[0] for texts in split], [texts[1:] for texts in split]).items():
        assert report.corpus[key] == pytest.approx(corpus, abs=1e-12)
        assert [report.samples[key][clip] for clip in clips] == pytest.approx(samples, abs=1e-12)
