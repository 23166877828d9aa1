"""pycocoevalcap's tokenizer, run so that no caption affects another."""

from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from capmetrics_lightning.text.tokenizers.ptb import ptb_tokenize

# The oracle looks ahead into the next line, and no rule reacts to this word. The quotes end an attribute left open
# (<a b="), which would otherwise run on to a later caption.
_NEUTRAL = "dog \"dog 'dog"
# The oracle starts a new line at each of these, and then gives every later caption to the wrong item.
_LINE_BREAKS_AS_SPACES = dict.fromkeys(map(ord, "\r\x0b\x0c\u2028\u2029"), " ")


def oracle_tokenize(captions: list[str]) -> list[str]:
    """Tokenize each caption as if a neutral one followed it, reading line separators as spaces. Needs Java."""
    if not captions:
        return []
    lines = [line for caption in captions for line in (caption.translate(_LINE_BREAKS_AS_SPACES), _NEUTRAL)]
    tokenized = PTBTokenizer().tokenize({0: [{"caption": line} for line in lines]})[0]
    assert tokenized[1::2] == ["dog dog dog"] * len(captions), "the oracle lost track of the lines"
    return tokenized[::2]


def oracle_differences(captions: list[str]) -> list[tuple[str, str, str]]:
    """Return (caption, our tokens, the oracle's tokens) for each caption on which the two differ. Needs Java."""
    results = zip(captions, ptb_tokenize(captions), oracle_tokenize(captions), strict=True)
    return [(caption, ours, expected) for caption, ours, expected in results if ours != expected]
