"""What counts as a token. At each position the longest match wins, and on a tie the earlier rule.

Every oddity here is one observed in pycocoevalcap's output, and is kept because published scores include it.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from capmetrics_lightning.text.tokenizers.ptb import characters, word_lists
from capmetrics_lightning.text.tokenizers.ptb.characters import SOFT_HYPHEN


class Rule(NamedTuple):
    """A kind of token.

    Attributes:
        pattern: Matches the token as group 1, then what must follow it, which counts in the length of the match.
        respell: Turns the matched text into the token.
        dead_end: For a pattern that can scan far and then fail: matches the stretch in which it would fail again.
            Skipping that stretch keeps the time linear.
    """

    pattern: re.Pattern[str]
    respell: Callable[[str], str]
    dead_end: re.Pattern[str] | None


def _rule(token: str, *, before: str = "", respell: Callable[[str], str] = str, dead_end: str = "") -> Rule:
    return Rule(re.compile(f"({token})(?:{before})", re.DOTALL), respell, re.compile(dead_end) if dead_end else None)


_LETTERS = f"A-Za-z{characters.LETTER}{characters.ASCII_CASE_VARIANTS}"
_DIGITS = f"0-9{characters.DIGIT}"
_LETTER = f"[{_LETTERS}]"
_DIGIT = f"[{_DIGITS}]"
_ALPHANUMERIC = f"[{_LETTERS}{_DIGITS}]"
_SPACE = f"[{characters.SPACES}\n\x85]"
_APOSTROPHE = "(?:['’\x92]|(?i:&apos;))"
_APOSTROPHE_OR_OPENING_QUOTE = "(?:['’\x92`‘‛\x91]|(?i:&apos;))"

_ACCENT_ENTITY = "&[aeiouAEIOU](?i:acute|grave|uml);"
_WORD_LETTER = f"(?:[{_LETTERS}{characters.MARK}{SOFT_HYPHEN}]|{_ACCENT_ENTITY})"
_WORD_CHARACTER = f"(?:[{_LETTERS}{_DIGITS}{characters.MARK}{SOFT_HYPHEN}]|{_ACCENT_ENTITY})"
_WORD = f"{_WORD_LETTER}{_WORD_CHARACTER}*(?:[.!?]{_WORD_LETTER}{_WORD_CHARACTER}*)*"
_CLITIC = f"{_APOSTROPHE}(?:[smdSMD]|(?i:re|ve|ll))"
_NEGATION = f"(?i:n){_APOSTROPHE_OR_OPENING_QUOTE}(?i:t)"
_ACRONYM = r"[A-Za-z](?:\.[A-Za-z])+"
_CLAUSE_BREAK = "[,;:、]"

_COMPOUND_PART = f"(?:[dolDOL]{_APOSTROPHE_OR_OPENING_QUOTE}{_ALPHANUMERIC})?{_ALPHANUMERIC}+"
_COMPOUND = f"{_COMPOUND_PART}(?:[-_{characters.HYPHENS}]{_COMPOUND_PART})*"
_DOTTED_HEAD = f"[A-Za-z0-9][A-Za-z0-9.,{SOFT_HYPHEN}]*"
_DOTTED_COMPOUND = rf"{_DOTTED_HEAD}(?:-(?:{_ACRONYM}\.|[A-Za-z0-9{SOFT_HYPHEN}]+))+"
_JOINED_CAPITALS = "[A-Z]+(?:(?:(?i:&amp;)|[&+])[A-Z]+)+"

_TAG_NAME = "[A-Za-z][A-Za-z0-9_:.-]*"
_TAG_ATTRIBUTE = f"""{_TAG_NAME}(?: *= *(?:"[^"]*"|'[^']*'))?"""
_TAG = f"<(?:{_TAG_NAME}(?: +{_TAG_ATTRIBUTE})* *(?:/ *)?|/{_TAG_NAME} *)>"
_UNCLOSED_DECLARATION = "<[!?][A-Za-z-][^>\n]*"

_QUOTE_SPELLINGS = str.maketrans(characters.QUOTES)
_SPACE_AND_PARENTHESIS_SPELLINGS = str.maketrans({" ": "\xa0", "(": "-lrb-", ")": "-rrb-"})
_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&nbsp;": "", "&md;": "--", "&mdash;": "--", "&ndash;": "--"}


def _always(token: str) -> Callable[[str], str]:
    return lambda _: token


def _remove_soft_hyphens(text: str) -> str:
    return text.replace(SOFT_HYPHEN, "") or "-"


def _protect_spaces(text: str) -> str:
    return text.replace(" ", "\xa0")


def _protect_spaces_and_parentheses(text: str) -> str:
    return text.translate(_SPACE_AND_PARENTHESIS_SPELLINGS)


def _plain_quotes(text: str) -> str:
    return text.replace("&apos;", "'").replace("&quot;", "''").translate(_QUOTE_SPELLINGS)


def _plain_ampersands(text: str) -> str:
    return re.sub("(?i)&amp;", "&", text)


def _markup() -> list[Rule]:
    return [
        _rule(_TAG, respell=_protect_spaces),
        _rule(f"{_UNCLOSED_DECLARATION}>", respell=_protect_spaces, dead_end=_UNCLOSED_DECLARATION),
        *(_rule(f"(?i:{entity})", respell=_always(text)) for entity, text in _ENTITIES.items()),
        _rule("&(?:(?i:ht|tl|ur|lr|qc|ql|qr|odq|cdq)|#[0-9]+);"),
    ]


def _words() -> list[Rule]:
    return [
        *(_rule(f"(?i:{first})", before=f"(?i:{second})") for first, second in word_lists.FUSED_WORDS),
        _rule("'(?i:t)", before="(?i:is|was)"),
        _rule(_WORD, before=_CLITIC, respell=_remove_soft_hyphens),
        _rule(f"[A-Za-z{SOFT_HYPHEN}]*[A-MO-Za-mo-z]{SOFT_HYPHEN}*", before=_NEGATION, respell=_remove_soft_hyphens),
        _rule(_WORD, respell=_remove_soft_hyphens),
    ]


def _words_with_apostrophes() -> list[Rule]:
    return [
        _rule(f"{_APOSTROPHE}(?:(?i:n){_APOSTROPHE}?|(?i:em|till?|cause)|[2-9]0(?i:s))"),
        _rule(f"{_APOSTROPHE}[0-9][0-9]", before=_SPACE),
        _rule(f"(?:[ldjLDJ]|(?i:ol|somethin|dunkin)){_APOSTROPHE}"),
        _rule(f"(?i:y){_APOSTROPHE}", before=_LETTER),
        _rule(f"{word_lists.CONTRACTION}|(?i:cap{_APOSTROPHE}n|c{_APOSTROPHE}est|o{_APOSTROPHE_OR_OPENING_QUOTE}o)"),
        _rule(f"[A-HJ-XZn]{_APOSTROPHE_OR_OPENING_QUOTE}{_LETTER}{{2,}}"),
        _rule(f"{_LETTER}+[aeiouyAEIOUY]{_APOSTROPHE_OR_OPENING_QUOTE}[aeiouA-Z]{_LETTER}*"),
    ]


def _addresses() -> list[Rule]:
    never = ' \t\n"<>|()'
    last = f"[^{never}{{}}.!?,-]"
    # Java counts a character above U+FFFF as two, which is the least that a path may have.
    double_width = "[\U00010000-\U0010ffff]"
    path = f"/(?:[^{never}]+{last}|{double_width})"
    www_label = f"[^{never}{{}}.!?,]"
    # The range from "," to "_" rules out digits and capitals.
    bare_label = "[^ \t\n!\"$'(),-_`{|}]"
    mailbox = f"(?:<|(?i:&lt;))?[A-Za-z0-9][^{never}{{}}\xa0]*"
    mail_label = f"[^{never}{{}}\xa0.]+"
    www_labels = rf"(?i:www)\.(?:{www_label}+\.)"
    return [
        _rule(f"(?i:https?)://(?:[^{never}{{}}]+{last}|{double_width})"),
        _rule(f"{www_labels}+[A-Za-z]{{2,4}}{path}", dead_end=f"{www_labels}*{www_label}*"),
        _rule(f"{www_labels}+[A-Za-z]{{2,4}}", dead_end=f"{www_labels}*{www_label}*"),
        _rule(rf"(?:{bare_label}+\.)+(?i:com|net|org|edu)(?:{path})?", dead_end=rf"(?:{bare_label}+\.)*{bare_label}*"),
        _rule(rf"{mailbox}@{mail_label}(?:\.{mail_label})*>?", dead_end=mailbox),
        _rule(f"@[A-Za-z_][A-Za-z0-9_]*|#{_WORD_LETTER}+"),
    ]


def _clitics() -> list[Rule]:
    return [_rule(f"{_CLITIC}|{_NEGATION}", before="[^A-Za-z]", respell=_plain_quotes)]


def _numbers() -> list[Rule]:
    separator = f"[.,:{SOFT_HYPHEN}{characters.ARABIC_SEPARATORS}]"
    gap = "[- \xa0]"
    area_code = rf"\([0-9]{{2,3}}\)[ \xa0]?|\+{{0,2}}(?:[0-9]{{2,4}}{gap})?[0-9]{{2,4}}{gap}"
    # A date, a number, raised or lowered digits, a fraction, and three forms of a telephone number.
    return [
        _rule(f"{_DIGIT}{{1,2}}[-/]{_DIGIT}{{1,2}}[-/]{_DIGIT}{{2,4}}"),
        _rule(f"[-+]?{separator}?{_DIGIT}+(?:{separator}{_DIGIT}+)*", respell=_remove_soft_hyphens),
        _rule(f"[{characters.RAISED_AND_LOWERED_SIGNS}]?(?:[{characters.SUPERSCRIPTS}]+|[{characters.SUBSCRIPTS}]+)"),
        _rule(rf"(?:{_DIGIT}{{1,4}}{gap})?{_DIGIT}{{1,4}}(?:\\?/|⁄){_DIGIT}{{1,4}}", respell=_protect_spaces),
        _rule(f"(?:{area_code})[0-9]{{3,4}}{gap}[0-9]{{3,5}}", respell=_protect_spaces_and_parentheses),
        _rule(f"(?:{area_code})[0-9]{{6,9}}", respell=_protect_spaces_and_parentheses),
        _rule(r"\+\+[0-9]{2,4}\.[0-9]{2,4}\.[0-9]{3,4}\.[0-9]{3,5}"),
    ]


def _abbreviations() -> list[Rule]:
    full_stop = rf"\.{_SPACE}+"
    return [
        # A single letter gives up its period where a sentence seems to end.
        _rule("[A-Za-z]", before=f"{full_stop}(?:{word_lists.SENTENCE_OPENER}|{_TAG}){_SPACE}"),
        _rule(
            "[A-Za-z]",
            before=f"{full_stop}{_UNCLOSED_DECLARATION}>{_SPACE}",
            dead_end=f"[A-Za-z]{full_stop}{_UNCLOSED_DECLARATION}",
        ),
        _rule(rf"{word_lists.CLOSING_ABBREVIATION}\.", before=".."),
        _rule(rf"{word_lists.ABBREVIATION}\."),
        _rule(r"(?:[A-Za-z]\.)+"),
        _rule(word_lists.COUNTRY_PAIR, before=_SPACE),
        _rule(rf"{word_lists.ABBREVIATION_BEFORE_NUMBER}\.", before=f"{_SPACE}?{_DIGIT}"),
        _rule(rf"{word_lists.ABBREVIATION_BEFORE_LIMITED}\.", before=f"[{characters.SPACES}](?i:ltd|lim)"),
        _rule(rf"{_WORD}\.", before=_CLAUSE_BREAK, respell=_remove_soft_hyphens),
        _rule(rf"{_COMPOUND}\.", before=_CLAUSE_BREAK),
        _rule(rf"{_DOTTED_COMPOUND}\.", before=_CLAUSE_BREAK, respell=_remove_soft_hyphens, dead_end=_DOTTED_HEAD),
        _rule(rf"{_JOINED_CAPITALS}\.", before=_CLAUSE_BREAK, respell=_plain_ampersands),
    ]


def _compounds() -> list[Rule]:
    slash_part = "[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
    file_stem = rf"{_WORD_CHARACTER}+(?:\.{_WORD_CHARACTER}+)*"
    return [
        _rule(rf"{file_stem}\.{word_lists.FILE_EXTENSION}", before=f"{_SPACE}|[.,!?]", dead_end=file_stem),
        _rule(rf"{slash_part}(?:\\?/{slash_part}){{1,2}}"),
        _rule(_DOTTED_COMPOUND, respell=_remove_soft_hyphens, dead_end=_DOTTED_HEAD),
        _rule(_COMPOUND),
        _rule(_JOINED_CAPITALS, respell=_plain_ampersands),
        _rule(r"(?i:-[lr][rsc]b-|pro-|anti-|c\+\+|[cf]#|s&p-500|s&ls)"),
        _rule(r"[A-Z]*\$"),
    ]


def _punctuation() -> list[Rule]:
    eye = "[-'<=>^x~]"
    return [
        # An opening quote outweighs a clitic that letters follow: "it'sa" is "it" and "sa".
        _rule("'", before="[A-Za-z][^ \t\n\xa0]"),
        _rule(f"{_CLITIC}|{_NEGATION}", respell=_plain_quotes),
        _rule(f"""''?|(?i:&apos;|&quot;)|[{"".join(characters.QUOTES)}]{{1,2}}""", respell=_plain_quotes),
        # Emoticons, sideways and then upright.
        _rule(r"[<>]?[:;=][-'*o]?[()@DOP\[\\\]dp{|]", before="[^A-Za-z0-9]", respell=_protect_spaces_and_parentheses),
        _rule(
            rf"{eye}_{eye}|\((?:{eye}[._]?{eye}|['<=>^x~]-['<=>^x~`])\)",
            respell=_protect_spaces_and_parentheses,
        ),
        _rule('"', respell=_always("''")),
        _rule(r"\.{3,5}|\.(?:[ \xa0]\.){2,4}", respell=_always("...")),
        _rule("-{2,4}", respell=_always("--")),
        _rule(r"[?!]+|\*+|(?:\\\*){1,3}|_+|#+|@+|-+|<<|>>"),
        _rule(
            f"[{re.escape(''.join(characters.RESPELLED_SYMBOLS))}]", respell=characters.RESPELLED_SYMBOLS.__getitem__
        ),
        _rule(f"[!-~⁄、{characters.SYMBOL}{characters.RAISED_AND_LOWERED_SIGNS}]"),
        _rule(f"[{characters.SPACES}]+|.", respell=_always("")),
    ]


@cache
def compiled_rules() -> tuple[Rule, ...]:
    """Return the rules in order of precedence. The last one matches anywhere."""
    return (
        *_markup(),
        *_words(),
        *_words_with_apostrophes(),
        *_addresses(),
        *_clitics(),
        *_numbers(),
        *_abbreviations(),
        *_compounds(),
        *_punctuation(),
    )
