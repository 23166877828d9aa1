"""Tokenizers for languages other than English."""

import re
import unicodedata
from collections.abc import Sequence

HAN_AND_KANA = (
    "\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u3105-\u312f\u31f0-\u31ff\u3400-\u4dbf"
    "\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)

_ZERO_WIDTH_SPACE = "\u200b"
_JOINERS = "\u200c\u200d"
# It runs on text in which all but letters, digits, marks and the three signs here has become a space.
_WORD = re.compile(r"\w(?:[^ '.,]|'(?=[^\W\d])|(?<=\d)[.,](?=\d))*")
_CHARACTER = re.compile(f"([{HAN_AND_KANA}])")


class _Cleaning(dict[int, str]):
    """A table for ``str.translate``. Python's ``\\w`` lacks the combining marks, which are vowels in Hindi and Thai."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        invisible = category == "Cf" and character not in _JOINERS + _ZERO_WIDTH_SPACE
        if invisible or "VARIATION SELECTOR" in unicodedata.name(character, ""):
            cleaned = ""
        elif category[0] in "LMN" or character in "'.," + _JOINERS:
            cleaned = character
        else:
            cleaned = "'" if character == "’" else " "
        self[code] = cleaned
        return cleaned


_cleaning = _Cleaning()


def _clean(caption: str) -> str:
    # NFKC would turn the Chinese comma into the one that joins digits.
    return unicodedata.normalize("NFKC", caption.replace("，", " ")).lower().translate(_cleaning)


def unicode_tokenize(captions: Sequence[str]) -> list[str]:
    """Return the lower-cased words of each caption, for any script that puts spaces between words.

    Example:
        >>> unicode_tokenize(["¿Dónde está el niño?", "एक आदमी गिटार बजा रहा है।"])
        ['dónde está el niño', 'एक आदमी गिटार बजा रहा है']
    """
    return [" ".join(_WORD.findall(_clean(caption))) for caption in captions]


def chinese_tokenize(captions: Sequence[str]) -> list[str]:
    """As ``unicode_tokenize``, but each Chinese character or kana is a token.

    Example:
        >>> chinese_tokenize(["2个男孩在玩iPad。"])
        ['2 个 男 孩 在 玩 ipad']
    """
    return [" ".join(_WORD.findall(_CHARACTER.sub(r" \1 ", _clean(caption)))) for caption in captions]
