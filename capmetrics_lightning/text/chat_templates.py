"""The special tokens, roles and requests that chat templates and decoders leave around a caption."""

import re

# Every repetition is bounded or cannot overlap, so that a runaway generation takes linear time.
_ENDS = (
    r"<\|(?:im_end|endoftext|end_of_text|eot_id|eom_id|eot|end|return|eos)\|>|<｜end▁of▁sentence｜>|\[SEP\]|\bendseq\b"
    r"|(?i:</s>|<(?:eos|end|end_of_turn|end_of_utterance)>|\[(?:eos|end)\])|<turn\|>"
)
_END = re.compile(_ENDS)
# <unk> is not here: it stands for a word, and a caption must not gain by its removal.
SPECIAL_TOKEN = re.compile(
    _ENDS + r"|<\|[^\s<>|]{1,40}\|>|<｜[^<>｜]{1,40}｜>|\[(?:CLS|PAD|MASK|BOS|SOS|START|IMG|/?INST)\]|\bstartseq\b"
    r"|(?i:<(?:s|pad|bos|sos|start|mask|/?image|/?img|video|audio|global-img|fake_token_around_image|img_context"
    r"|image_soft_token|(?:start|end)_of_(?:turn|image)|extra_id_\d{1,3}|row_\d{1,2}_col_\d{1,2})>)"
)


def _headers(roles: str) -> str:
    return (
        rf"(?:<\|im_start\|>|<start_of_turn>|<\|turn>|<\|start\|>) ?(?:{roles})\b(?:<\|im_sep\|>)?"
        rf"|<\|(?:start_header_id|header_start)\|>(?:{roles})<\|(?:end_header_id|header_end)\|>"
        rf"|(?i:<[|｜](?:{roles})[|｜]>:?|### ?(?:{roles}):)"
    )


_REPLY = re.compile(
    _headers("assistant|model|response") + r"|\[/INST\]|(?m:^ASSISTANT:)|<\|channel\|>final<\|message\|>"
)
_REQUEST = re.compile(_headers("user|human|system|instruction") + r"|\[INST\]|(?m:^USER:)")
# Within a line one of these may be quoted from a sign or a screen. Both together make a conversation.
_INLINE_ROLE = re.compile(r"\b(?=USER:|ASSISTANT:)")
# Decoding without special tokens leaves roles as plain words. A caption may name an assistant or a model too, so
# they count only at the start of a text, or in one that starts as a conversation does.
_PLAIN_REQUEST = re.compile(r"(?i:(?:system|user) ?\n|(?:system|user|human|question):)")
_PLAIN_REPLY = re.compile(r"assistant ?\n|\nmodel\n|\b(?:Assistant|Answer):|(?m:^assistant:)|assistant\Z")
_PLAIN_NEXT_REQUEST = re.compile(r"\n(?:user\n|User:|Human:)")
_LABEL = r"(?:assistant|model) ?\n|(?:assistant|answer|caption|response) ?:"
_OPENING = re.compile(
    rf"(?:{_LABEL}"
    r"|(?:(?:please |briefly ){0,2}(?:describe\b|summari[sz]e\b|caption (?=this|the))"
    r"|(?:please )?(?:write|provide|generate|give)\b[^.?!:\n]{0,40}\b(?:caption|description)"
    r"|what(?: is|'s) (?:happening|going on|shown)(?=[^.?!:\n]{0,60}\?))"
    r"[^.?!:\n]{0,60}?\b(?:video|image|clip|picture|photo)s?\b[^.?!:\n]{0,80}[.?!:\n])\s*",
    re.IGNORECASE,
)
# These name every token, so that no words can hide inside one.
_START_TOKENS = re.compile(
    rf"""(?:\s|{_ENDS}|<\|(?:begin_of_text|startoftext|pad|bos)\|>|\[(?:CLS|PAD|BOS|SOS|START)\]|startseq\b"""
    rf"""|(?i:<(?:s|pad|bos|sos|start)>))*(?:{_headers("assistant|model")})?"""
)
_END_TOKEN = re.compile(rf"(?:{_ENDS}|(?i:<pad>)|\[PAD\]|<\|(?:pad|finetune_right_pad_id)\|>|<｜▁pad▁｜>)\s*")
_OPENING_LABEL = re.compile(rf"(?:{_LABEL})\s*", re.IGNORECASE)


def without_outer_tokens(text: str) -> str:
    """Drop the start tokens before the first word, and the end tokens and padding after the last."""
    start = found.end() if (found := _START_TOKENS.match(text)) else 0
    end = len(text)
    for token in reversed(list(_END_TOKEN.finditer(text, start))):
        if token.end() != end:
            break
        end = token.start()
    return text[start:end].strip()


def has_end_token(text: str) -> bool:
    return bool(_END.search(text))


def without_label(text: str) -> str:
    """Drop one opening word such as "Assistant:" or "Caption:"."""
    return text[label.end() :] if (label := _OPENING_LABEL.match(text)) else text


def without_openings(text: str) -> str:
    """Drop opening labels, and requests such as "Describe the video." unless they are all that the text says."""
    start = 0
    while (opening := _OPENING.match(text, start)) and (opening.end() < len(text) or _OPENING_LABEL.match(text, start)):
        start = opening.end()
    return text[start:]


def _has_words(text: str) -> bool:
    return bool(SPECIAL_TOKEN.sub("", text).strip())


def opens_conversation(text: str) -> bool:
    """Tell whether a text starts with a turn of the system or the user, as an echoed chat prompt does."""
    return bool(_PLAIN_REQUEST.match(SPECIAL_TOKEN.sub("", text).lstrip()))


def assistant_turn(text: str) -> str:
    """Return the assistant's turn, without what a model that missed its end token went on to write."""
    if "USER:" in text and "ASSISTANT:" in text:
        text = _INLINE_ROLE.sub("\n", text)
    first_turn = _first_turn(text)
    is_conversation = opens_conversation(text)
    if not is_conversation and len(first_turn) < len(text) and _ends_a_reply(text, first_turn):
        return first_turn
    turns = _REPLY.split(text)
    if len(turns) == 1 and is_conversation:
        turns = _PLAIN_REPLY.split(text)
        if len(turns) == 1:
            return text
    return _PLAIN_NEXT_REQUEST.split(_REQUEST.split(_first_turn(turns[-1]))[0])[0]


def _first_turn(text: str) -> str:
    """Cut at the first end token after some words. Left padding and BART's start are end tokens too."""
    start = 0
    for end in _END.finditer(text):
        if _has_words(text[start : end.start()]):
            return text[: end.start()]
        start = end.end()
    return text


def _ends_a_reply(text: str, first_turn: str) -> bool:
    return not (_REQUEST.search(first_turn) or _REPLY.search(first_turn) or text.startswith("<|channel|>"))
