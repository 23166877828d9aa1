"""Generated text, compared with the oracle."""

import random
import string

import pytest

from tests.support.oracle_tokenizer import oracle_differences, oracle_tokenize
from tests.text.test_ptb import OBSERVED

WORDS = """a A I the The THE man dog dogs is It He Then two red on in with x o d l n s y t T-shirt black-and-white
3-year-old and/or w/ w/o can't don't isn't it's man's dogs' they're I'll we've I'm he'd cannot gonna wanna gotta lemme
gimme o'clock O'Neil ma'am y'all 'em 'til 'cause 'tis 'twas rock'n'roll 'n '90s '57 ol' c'mon li'l cap'n c'est o'o
it’s don’t Mr. Ms. St. Dr. etc. Jan. Inc. Co. Mass. mass. Ph.D. U.S. U.S a.m. e.g. vs. ft. no. No. fig. PTY. Ltd mfg.
non pro anti AT&T S&P-500 C++ C# US$ 1 2 5 12 57 100 555 2020 12345 3.5 1,000 10:30 1/2 12/25/2020 5pm 2x4 1st café
naïve www.site.com site.org http://a.com/b me@mail.com photo.jpg 1.png"""
PLAIN_WORDS = "a A dog The no Mr etc x cannot Gonna wanna gotta lemme gimme summer PTY Ltd Mass 2 .5"
MODEL_OUTPUT = """<unk> <UNK> <pad> <s> </s> <eos> <|endoftext|> <|im_end|> <extra_id_0> <image> <br/> [CLS] [SEP] [PAD]
[UNK] [unused1] ##ing ##s @@ ▁a Ġthe UNK -lrb- -RRB- ** ### ``` \\n &amp; &quot; &#39; :) ;-) :D 😀 ❤️ \ufffd"""
PUNCTUATION = """. . . , , , ! ? ; : ... .. !! ?! - -- ' " ( ) [ ] / & % $ # * _ “ ” ‘ ’ — – … ° £ ½"""
FRAGMENTS = """&apos; &APOS; &nbsp; &lt; &gt; &eacute; &mdash; <a <! <? b="c" b='c' /> http:// www. .com .net .c .jpg
n't 's 're ^_^ (^ \\/ \\* ., .; (12) ++ -U.S"""
NON_ASCII = (
    "éÉßñøΣΣΩЖж中あ한कि\u0301\u02c2٣५\u066b²³₂⁺⁄⅛¼¢€¥§★、。，‚„‟‛‹›«»‘’“”–—…\u2010\u058aİıſ\u212a😀𠀀"
    "\0\t\n\r\x1c\x7f\x80\x85\x91\x92\x96\xa0\xad\u2003\u200b\u2028\u202f\u3000\ufeff"
)


def caption_like(rng):
    words, special, punctuation = WORDS.split(), MODEL_OUTPUT.split(), PUNCTUATION.split()
    parts = []
    for _ in range(rng.randint(1, 12)):
        parts.append(rng.choice(special if rng.random() < 0.15 else words))
        if rng.random() < 0.3:
            parts.append(rng.choice(["", "", " "]) + rng.choice(punctuation) * rng.choice([1, 1, 1, 2, 3]))
        parts.append(rng.choices([" ", "", "  "], [85, 12, 3])[0])
    return "".join(parts)


def glued_fragments(rng):
    pools = [WORDS.split(), MODEL_OUTPUT.split(), FRAGMENTS.split(), string.punctuation, PUNCTUATION.split(), " "]
    parts = [rng.choice(pool) for pool in rng.choices([*pools, NON_ASCII], [8, 1, 3, 3, 3, 4, 2], k=rng.randint(1, 8))]
    return "".join(rng.choices([part, part.upper(), part.lower()], [8, 1, 1])[0] for part in parts)


def random_ascii(rng):
    pools = [string.ascii_letters, "adnostxyA", string.digits, string.punctuation, ".,'-/", " "]
    return "".join(rng.choice(pool) for pool in rng.choices(pools, k=rng.randint(1, 16)))


def random_unicode(rng):
    def anywhere():
        return chr(rng.choice([rng.randrange(0x3100), rng.randrange(0xD800), rng.randrange(0xE000, 0x20000)]))

    return "".join(
        rng.choice([anywhere(), rng.choice(NON_ASCII), rng.choice("adnsA15.,'-/ "), rng.choice(string.printable)])
        for _ in range(rng.randint(1, 12))
    )


def spaced_numbers(rng):
    return "".join(
        str(rng.randrange(10 ** rng.randint(1, 7))) + rng.choice([*"    --./,:+()\xa0", " (", ") ", " ++", ". . ."])
        for _ in range(rng.randint(1, 6))
    )


def nearly_plain(rng):
    words = PLAIN_WORDS.split()
    gaps = rng.choices([" ", ", ", "  ", " , ", ",", ". ", ".", " . ", "., ", "\n", ""], [30, 5, *[1] * 9], k=6)
    text = rng.choice(["", "", "", " ", ", "]) + "".join(rng.choice(words) + gap for gap in gaps[: rng.randint(0, 6)])
    return text + rng.choice(rng.choice([words, WORDS.split()])) + rng.choice(["", ".", ". ", " .", ".\n", "., ", "!"])


GENERATORS = [nearly_plain, caption_like, glued_fragments, random_ascii, random_unicode, spaced_numbers]


def generate(generator, count, seed):
    rng = random.Random(seed)
    return [generator(rng) for _ in range(count)]


@pytest.mark.parametrize("generator", GENERATORS)
def test_generated_text(java, generator):
    assert oracle_differences(generate(generator, 2_000, seed=0)) == []


@pytest.mark.slow
@pytest.mark.parametrize("generator", GENERATORS)
def test_much_generated_text(java, generator):
    differences = oracle_differences(generate(generator, 100_000, seed=1))
    # The known limit: which small sigma a capital one becomes, in a word of mixed scripts.
    assert all(ours.replace("ς", "σ") == expected.replace("ς", "σ") for _, ours, expected in differences)
    assert len(differences) <= 10


def test_the_recorded_outputs_are_the_oracles(java):
    captions, recorded = zip(*OBSERVED, strict=True)
    assert oracle_tokenize(list(captions)) == [tokens.replace("␣", "\xa0") for tokens in recorded]
