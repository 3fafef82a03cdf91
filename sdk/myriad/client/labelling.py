"""Has a model answer prompts, and writes its answers as a data set that says so."""

import hashlib
import json
import os
from codecs import BOM_UTF8
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

from myriad.client.inference_calls import Inference
from myriad.client.transfers import file_errors
from myriad.errors import Conflict, InvalidInput, NotFound, suggest
from myriad.files.datasets import LABELLER, LABELLING, DataRow, read_dataset
from myriad.replies import Endpoint, Reply
from myriad.resources import Resource

_CALLS_AT_ONCE = 8
# Replies wait behind a slow one, and Ctrl-C would lose them.
_MOST_UNWRITTEN = 64


class Labelled(Resource):
    """How far the labelling has come. A reply that is empty or cut short is left out."""

    path: Path
    prompts: int
    rows: int
    left_out: int = 0


@dataclass(frozen=True)
class Labeller:
    models: Inference[Any]
    model: str
    tenant: str | None
    instructions: str | None
    labels: Sequence[str]
    max_tokens: int

    def __post_init__(self) -> None:
        if self.labels and (isinstance(self.labels, str) or len(set(self.labels)) < 2):
            raise InvalidInput("labels: give two or more to choose from, each by itself.")

    def write(
        self, source: Path, path: Path, watch: Callable[[Labelled], object] | None
    ) -> Labelled:
        """Each row is written as it comes, and those that `path` has are not paid for again."""
        if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
            raise InvalidInput(f"{path}: the rows are written as JSON Lines. End it with .jsonl.")
        prompts: list[DataRow] = []
        read_dataset(source, prompts.append, prompts_only=True)
        with file_errors("write", path):
            unanswered = _unanswered(prompts, path, self._settings)
            state = Labelled(path=path, prompts=len(prompts), rows=len(prompts) - len(unanswered))
            with path.open("ab+") as file, closing(self._rows(unanswered)) as rows:
                _end_last_line(file)
                for row in rows:
                    file.write(f"{json.dumps(row)}\n".encode() if row else b"")
                    file.flush()
                    count = "rows" if row else "left_out"
                    state = state.model_copy(update={count: getattr(state, count) + 1})
                    if watch:
                        watch(state)
        return state

    def _rows(self, prompts: Sequence[DataRow]) -> Generator[dict[str, Any] | None, None, None]:
        """In order. A failure is raised after the later rows that have been paid for already."""
        pool = ThreadPoolExecutor(_CALLS_AT_ONCE)
        asking = (pool.submit(self._labelled, prompt) for prompt in prompts)
        try:
            calls = deque(islice(asking, _MOST_UNWRITTEN))
            while calls:
                if error := (call := calls.popleft()).exception():
                    pool.shutdown(cancel_futures=True)
                    yield from (
                        it.result() for it in calls if not (it.cancelled() or it.exception())
                    )
                    raise error
                yield call.result()
                calls.extend(islice(asking, 1))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    @cached_property
    def _settings(self) -> str:
        """A digest of all that decides a reply. `max_tokens` only decides whether it is kept."""
        endpoint = self._endpoint
        settings = endpoint.version or endpoint.name, self.instructions or "", sorted(self.labels)
        return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:12]

    @cached_property
    def _endpoint(self) -> Endpoint:
        served: dict[str, Any] = {it.name: it for it in self.models.endpoints(tenant=self.tenant)}
        if self.model not in served:
            raise NotFound(
                f"model: nothing answers as {self.model!r}. {suggest(self.model, served)} "
                "`myriad serve` starts a model.",
                "MODEL_NOT_FOUND",
            )
        endpoint: Endpoint = served[self.model]
        return endpoint

    def _reply(self, prompt: DataRow, max_tokens: int | None) -> Reply | None:
        """None if the prompt is too long for the model."""
        choice = {"label": {"type": "string", "enum": list(self.labels)}}
        closed = {"required": ["label"], "additionalProperties": False}
        try:
            reply: Reply = self.models.chat(
                self.model,
                prompt["messages"],
                system=self.instructions,
                tools=prompt.get("tools", ()),
                schema={"type": "object", "properties": choice} | closed if self.labels else None,
                temperature=0,
                max_tokens=max_tokens,
                tenant=self.tenant,
            )
        except InvalidInput as error:
            if error.reason != "CONTEXT_LENGTH_EXCEEDED":
                raise
            return None
        return reply

    def _labelled(self, prompt: DataRow) -> dict[str, Any] | None:
        # Where the context has no room for `max_tokens`, it may still have enough for the reply.
        if not (reply := self._reply(prompt, self.max_tokens) or self._reply(prompt, None)):
            return None
        if self._endpoint.source in ("job", "remote") and reply.version != self._endpoint.version:
            raise Conflict(
                f"{self.model} was updated to {reply.version} during the labelling. "
                f"The rows that were written are all from {self._endpoint.version}."
            )
        if (answer := self._answer(reply)) is None:
            return None
        marks = {LABELLER: reply.version or reply.model, LABELLING: self._settings}
        return {**prompt, "messages": [*prompt["messages"], answer], **marks}

    def _answer(self, reply: Reply) -> dict[str, Any] | None:
        text = reply.text.strip()
        if self.labels:
            label = reply.parsed.get("label") if isinstance(reply.parsed, dict) else None
            text = str(label) if label in self.labels else ""
        calls = [
            {
                "id": it.id,
                "type": "function",
                "function": it.model_dump(include={"name", "arguments"}),
            }
            for it in reply.tool_calls
        ]
        if reply.finish_reason not in ("stop", "tool_calls") or not (text or calls):
            return None
        return {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})


def _end_last_line(file: IO[bytes]) -> None:
    """An editor may have saved it without."""
    if file.seek(0, os.SEEK_END):
        file.seek(-1, os.SEEK_END)
        file.write(b"" if file.read(1) == b"\n" else b"\n")


def _unanswered(prompts: Sequence[DataRow], path: Path, settings: str) -> list[DataRow]:
    if not (path.exists() and path.stat().st_size):
        return list(prompts)
    rows: list[DataRow] = []
    facts = read_dataset(path, rows.append, prompts_only=True) if _takes_more_lines(path) else None
    had = Counter(map(_key, rows))
    if not (facts and facts.labelled_with) or had - Counter(map(_key, prompts)):
        raise InvalidInput(f"{path} holds other rows. Choose another file.")
    if facts.labelled_with != (settings,):
        raise InvalidInput(
            f"{path} was labelled by {', '.join(facts.labelled_by)}, and the model, the "
            "instructions or the labels have changed. Choose another file, or delete that one."
        )
    unanswered = []
    for prompt in prompts:
        had[key := _key(prompt)] -= 1
        if had[key] < 0:
            unanswered.append(prompt)
    return unanswered


def _takes_more_lines(path: Path) -> bool:
    """Not if it has been saved again as a table, as an array or in UTF-16."""
    with path.open("rb") as file:
        head = file.read(4096)
    return head.removeprefix(BOM_UTF8).lstrip().startswith(b"{") and b"\0" not in head


def _key(prompt: DataRow) -> str:
    return json.dumps(prompt, sort_keys=True)
