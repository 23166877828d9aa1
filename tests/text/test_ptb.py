"""The tokenizer against outputs recorded from pycocoevalcap 1.2, and its handling of odd input. No Java is needed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capmetrics_lightning.text.tokenizers.ptb import ptb_tokenize, tokenizer

# "␣" is a no-break space, inside one token.
OBSERVED = [
    ("A man's dog isn't here.", "a man 's dog is n't here"),
    ("I can't, won't; cannot", "i ca n't wo n't can not"),
    ("gonna wanna gotta lemme gimme", "gon na wan na got ta lem me gim me"),
    ("dont cant isnt", "dont cant isnt"),
    ("they're I'll shouldn't've it’s DON'T", "they 're i 'll should n't 've it 's do n't"),
    ("ain't y'all ma'am o'clock O'Neil 'tis 'em", "ai n't y' all ma'am o'clock o'neil 't is 'em"),
    ("the dogs' bowls", "the dogs bowls"),
    ("rock'n'roll", "rock 'n' roll"),
    ("'90s 1990's", "'90s 1990 's"),
    ("it'sa", "it sa"),
    ('He said "hello there".', "he said hello there"),
    ("“curly” «g» „low“", "curly g „ low"),
    ("6'2\"", "6 2"),
    ("a (red) [big] {old} car", "a -lrb- red -rrb- -lsb- big -rsb- -lcb- old -rcb- car"),
    ("<UNK> <eos> <a b> x < y", "<unk> <eos> <a␣b> x < y"),
    ("black-and-white 3-year-old U.S.-based", "black-and-white 3-year-old u.s.-based"),
    ("3.5-inch well_known", "3.5-inch well_known"),
    ("a - b -- c ---- d ----- e", "a b c d ----- e"),
    ("a–b — c", "a b c"),
    ("pre- -post pro-", "pre post pro-"),
    ("and/or w/ w/o a/b/c/d 12/25/2020", "and/or w / w/o a/b/c / d 12/25/2020"),
    ("1/2 3 1/2 1½ ⅛", "1/2 3␣1/2 1 1/2 ⅛"),
    ("10 100 1000", "10␣100␣1000"),
    ("3.14 1,000 10:30 .5 -5 5pm 2x4 3.5mm 10:30am", "3.14 1,000 10:30 .5 -5 5pm 2x4 3.5 mm 10:30 am"),
    ("50% #1 #tag @user 5+3=8", "50 % # 1 #tag @user 5 +3 = 8"),
    ("90°F x²", "90 ° f x ²"),
    ("$5.99 US$5 £5 €5 ¥5 5¢ ₹5", "$ 5.99 us$ 5 # 5 $ 5 ¥ 5 5 cents 5"),
    ("AT&T at&t &amp; &lt; &quot;x&quot;", "at&t at & t & < x"),
    ("Mr. St. U.S. a.m. etc. No. 5 no. five oz.", "mr. st. u.s. a.m. etc. no. 5 no five oz"),
    ("a dog.A cat", "a dog.a cat"),
    ("dog!cat dog,cat", "dog!cat dog cat"),
    ("dog., cat", "dog. cat"),
    ("wait... wait.. wait… x", "wait wait wait x"),
    ("wow!! what?! a !", "wow !! what ?! a"),
    ("colour grey theatre centre", "colour grey theatre centre"),
    ("café ÀÉ ß ΟΔΟΣ Привет नमस्ते", "café àé ß οδος привет नमस्ते"),
    ("a 😀 dog😀cat ❤️ ★", "a dog cat ❤ ★"),
    (":) :D", ":-rrb- :d"),
    ("一只狗在跑。猫，犬！ 안녕 𠀀", "一只狗在跑 。 猫 ， 犬 ！ 안녕"),
    ("http://a.com/b?c=1 a@b.com a.jpg C++", "http://a.com/b?c=1 a@b.com a.jpg c++"),
    ("", ""),
    ("   ", ""),
    ("...", ""),
    *((f"a{gap}b", "a b") for gap in "\t\n\0\x1c\x85\xa0\u200b\u3000"),
    ("[CLS] a dog runn ##ing [SEP]", "-lsb- cls -rsb- a dog runn ## ing -lsb- sep -rsb-"),
    ("<s>a <unk> runs.</s><pad>", "<s> a <unk> runs </s> <pad>"),
    ("a dog<|endoftext|>", "a dog < | endoftext | >"),
    ("the letter A. The end", "the letter a the end"),
    ("the letter A. the end", "the letter a. the end"),
    ("Jan.a Dr.a", "jan. a dr.a"),
    ("wait . . .5", "wait 5"),
    ("call (12) 345 678", "call -lrb-12-rrb-␣345␣678"),
    ("ΟΔΟΣ-Α Α1Σ", "οδοσ-α α1ς"),
    *(
        (f"we {word} go", f"we {word[:3]} {word[3:]} go")
        for word in ["cannot", "gonna", "wanna", "gotta", "lemme", "gimme"]
    ),
]


@pytest.mark.parametrize(("caption", "expected"), OBSERVED)
def test_observed_outputs(caption, expected):
    assert ptb_tokenize([caption]) == [expected.replace("␣", "\xa0")]


@pytest.mark.parametrize("separator", ["\n", "\r", "\r\n", "\x0b", "\x0c", "\u2028", "\u2029"])
def test_a_line_separator_reads_as_a_space(separator):
    assert ptb_tokenize([f"a{separator}b", "second", "third"]) == ["a b", "second", "third"]


def test_a_caption_does_not_see_the_next():
    captions = ["the letter A.", "A dog", "room no.", "5 dogs", '<a b="', '">']
    assert ptb_tokenize(captions) == ["the letter a.", "a dog", "room no", "5 dogs", "< a b =", ">"]


def test_a_lone_surrogate_reads_as_the_replacement_character():
    assert ptb_tokenize(["a\ud83db", "\udc00", "http://a\ud800b"]) == ["a b", "", "http://a\ufffdb"]


@given(st.lists(st.text(st.characters() | st.sampled_from("a. '<1/\n\ud800"))))
def test_any_text_gives_one_encodable_line_a_caption(captions):
    tokenized = ptb_tokenize(captions)
    assert len(tokenized) == len(captions)
    for line in tokenized:
        assert b"\n" not in line.encode()
        assert line == "" or all(line.split(" "))


def test_any_iterable_of_strings_will_do():
    assert ptb_tokenize(()) == []
    assert ptb_tokenize(caption for caption in ("A dog.", "A cat.")) == ["a dog", "a cat"]


@pytest.mark.parametrize(
    ("captions", "message"),
    [
        ("a dog", r"the str 'a dog'.*pass \[caption\]"),
        (b"a dog", "list of strings, not the bytes"),
        (None, "list of strings, not the NoneType"),
        ({"clip1": "a dog"}, r"list\(captions.values\(\)\)"),
        (["a dog", None], r"captions\[1\] must be a string, not the NoneType None.*missing caption"),
        ([["a dog"]], r"captions\[0\] must be a string, not the list \['a dog'\].*flatten"),
        ([b"a dog"], r"captions\[0\].*decode"),
    ],
)
def test_wrong_types_are_named(captions, message):
    with pytest.raises(TypeError, match=message):
        ptb_tokenize(captions)


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(tokenizer, "_MAX_CACHED_CHUNKS", 10)
    monkeypatch.setattr(tokenizer, "_CHUNKS", tokenizer._ChunkCache())
    words = [f"w{number}" for number in range(100)] + ["w" * 1000]
    assert ptb_tokenize(words) == words
    assert len(tokenizer._CHUNKS) <= 10
    assert words[-1] not in tokenizer._CHUNKS
