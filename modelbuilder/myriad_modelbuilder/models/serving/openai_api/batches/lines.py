"""Reads a batch's input file, which has a request on each line."""

import codecs
import json
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field, StrictStr

from myriad.errors import InvalidInput
from myriad.files.json_rows import filled_lines
from myriad.specs.chat import LARGEST_REQUEST_BYTES
from myriad.validation import Spec, validate
from myriad_modelbuilder.models.serving.openai_api.bodies import parse_object
from myriad_modelbuilder.models.serving.openai_api.documents import Document

MOST_REQUESTS = 50_000
_MOST_PROBLEMS = 20
_LINE_FORM = 'Write each request on one line, as {"custom_id": …, "body": {"model": …}}.'


class Line(Spec):
    custom_id: Annotated[str, Field(min_length=1, max_length=512)]
    method: Literal["POST", "post"] = "POST"
    url: StrictStr | None = None
    body: dict[str, Any]


def parse_line(text: str) -> Line:
    return validate(Line, parse_object(text.encode(), "The line"))


async def lines_of(content: AsyncIterator[bytes]) -> AsyncGenerator[tuple[int, str], None]:
    """Those that hold anything, with their numbers."""
    decoder, rest, rest_characters, before = None, [""], 0, 0
    async for data in content:
        decoder = decoder or codecs.getincrementaldecoder(json.detect_encoding(data))()
        try:
            *whole, last = decoder.decode(data).split("\n")
        except UnicodeDecodeError:
            raise InvalidInput("The file is not Unicode text. Save it as UTF-8.") from None
        if rest_characters + len(whole[0] if whole else last) > LARGEST_REQUEST_BYTES:
            raise InvalidInput(f"Line {before + 1} is over {LARGEST_REQUEST_BYTES // 2**20} MiB.")
        if whole:
            whole[0], rest, rest_characters = "".join((*rest, whole[0])), [], 0
        rest.append(last)
        rest_characters += len(last)
        for number, text in filled_lines(whole):
            yield before + number, text
        before += len(whole)
    for number, text in filled_lines(["".join(rest)]):
        yield before + number, text


@dataclass
class Survey:
    """What a file holds, and what keeps it from being run."""

    requests: int = 0
    # Each with the first line that names it.
    models: dict[str, int] = field(default_factory=dict)
    problems: list[Document] = field(default_factory=list)

    def note(self, code: str, message: str, line: int | None = None) -> None:
        self.problems.append({"code": code, "message": message, "line": line, "param": None})


async def survey(content: AsyncIterator[bytes], endpoint: str) -> Survey:
    """A request's own faults are left for its line in the error file."""
    found, lines_by_id = Survey(), dict[str, int]()
    try:
        async for number, text in lines_of(content):
            found.requests += 1
            if found.requests > MOST_REQUESTS:
                found.note(
                    "too_many_tasks", f"A batch may have {MOST_REQUESTS:,} requests.", number
                )
                break
            if found.requests == 1 and text.lstrip().startswith("["):
                found.note("invalid_json_line", f"The file is a JSON array. {_LINE_FORM}", number)
                break
            _survey_line(found, number, text, endpoint, lines_by_id)
            if len(found.problems) >= _MOST_PROBLEMS:
                break
    except InvalidInput as error:
        found.note("invalid_file", str(error))
    if not (found.requests or found.problems):
        found.note("empty_file", "The file holds no request.")
    return found


def _survey_line(
    found: Survey, number: int, text: str, endpoint: str, lines_by_id: dict[str, int]
) -> None:
    try:
        line = parse_line(text)
    except InvalidInput as error:
        found.note("invalid_json_line", f"{error} {_LINE_FORM}", number)
        return
    if (first := lines_by_id.setdefault(line.custom_id, number)) != number:
        found.note("duplicate_custom_id", f"custom_id: line {first} has the same.", number)
    if line.url not in (None, endpoint):
        found.note("url_mismatch", f"url: should be the batch's endpoint, {endpoint}.", number)
    if isinstance(model := line.body.get("model"), str):
        found.models.setdefault(model[:256], number)
