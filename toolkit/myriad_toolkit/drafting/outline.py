"""What a sentence asks for. Any outline makes a valid app, so rules or a model may fill one in."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

MOST_STEPS = 6
MOST_WORDS = 20

Action = Literal["write", "answer_from_documents", "classify", "extract", "ask_approval"]


class Step(BaseModel, frozen=True, extra="forbid"):
    action: Action
    instruction: str
    # The categories of `classify`, or the fields of `extract`.
    words: Annotated[tuple[str, ...], Field(max_length=MOST_WORDS)]


class Outline(BaseModel, frozen=True, extra="forbid"):
    steps: Annotated[tuple[Step, ...], Field(min_length=1, max_length=MOST_STEPS)]
    for_each_line: bool
    is_conversation: bool
