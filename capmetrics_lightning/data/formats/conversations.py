"""The caption within a conversation, as LLaVA, ShareGPT and chat templates store one."""

from typing import Any

from capmetrics_lightning.data.formats.fields import Role

_ASSISTANTS = ("gpt", "assistant", "model", "bot")


def is_conversation(value: list[Any]) -> bool:
    return bool(value) and all(
        isinstance(turn, dict) and ({"from", "value"} <= turn.keys() or {"role", "content"} <= turn.keys())
        for turn in value
    )


def answer_of(turns: list[dict[str, Any]], role: Role, place: str) -> Any:
    """Return what the assistant says, or None if it says nothing."""
    answers = [
        turn.get("value", turn.get("content"))
        for turn in turns
        if str(turn.get("from", turn.get("role"))).casefold() in _ASSISTANTS
    ]
    if len(answers) > 1:
        raise ValueError(
            f"In {place}, the conversation has {len(answers)} answers, and any could be the caption. Keep one turn."
        )
    content = answers[0] if answers else None
    if not (isinstance(content, list) and all(isinstance(part, dict) for part in content)):
        return content
    # DREAM-1K keeps the truth beside the text that a model wrote.
    if role == "references" and any("reference" in part for part in content):
        return [part["reference"] for part in content if part.get("reference") is not None]
    texts = [part["text"] for part in content if isinstance(part.get("text"), str)]
    return " ".join(texts) if texts else None
