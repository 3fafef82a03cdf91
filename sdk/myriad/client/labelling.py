"""Has a model answer prompts, and writes its answers as a data set that says so."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from myriad.client.inference_calls import Inference
from myriad.client.transfers import file_errors
from myriad.errors import InvalidInput, NotFound, suggest
from myriad.files.datasets import LABELLER, DataRow, read_dataset
from myriad.replies import Reply
from myriad.resources import Resource

_CALLS_AT_ONCE = 8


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

    def write(
        self, source: Path, path: Path, watch: Callable[[Labelled], object] | None
    ) -> Labelled:
        """Each row is written as it comes, and those that `path` has are not paid for again."""
        prompts: list[DataRow] = []
        read_dataset(source, prompts.append, prompts_only=True)
        with file_errors("write", path):
            unanswered = _unanswered(prompts, path, self._version())
            state = Labelled(path=path, prompts=len(prompts), rows=len(prompts) - len(unanswered))
            pool = ThreadPoolExecutor(_CALLS_AT_ONCE)
            try:
                with path.open("a", encoding="utf-8") as file:
                    for row in pool.map(self._labelled, unanswered):
                        file.write(json.dumps(row) + "\n" if row else "")
                        file.flush()
                        count = "rows" if row else "left_out"
                        state = state.model_copy(update={count: getattr(state, count) + 1})
                        if watch:
                            watch(state)
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
        return state

    def _version(self) -> str | None:
        """None for a route, whose rows each name the model that answered."""
        served: dict[str, Any] = {it.name: it for it in self.models.endpoints(tenant=self.tenant)}
        if self.model not in served:
            raise NotFound(
                f"model: nothing answers as {self.model!r}. {suggest(self.model, served)} "
                "`myriad serve` starts a model.",
                "MODEL_NOT_FOUND",
            )
        endpoint = served[self.model]
        return None if endpoint.source == "route" else str(endpoint.version or endpoint.name)

    def _labelled(self, prompt: DataRow) -> dict[str, Any] | None:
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
                max_tokens=self.max_tokens,
                tenant=self.tenant,
            )
        except InvalidInput as error:
            if error.reason != "CONTEXT_LENGTH_EXCEEDED":
                raise
            return None
        if (answer := self._answer(reply)) is None:
            return None
        messages = [*prompt["messages"], answer]
        return {**prompt, "messages": messages, LABELLER: reply.version or reply.model}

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


def _unanswered(prompts: Sequence[DataRow], path: Path, version: str | None) -> list[DataRow]:
    if not (path.exists() and path.stat().st_size):
        return list(prompts)
    rows: list[DataRow] = []
    labellers = set(read_dataset(path, rows.append, prompts_only=True).labelled_by)
    had = Counter(map(_key, rows))
    if not labellers or (version and labellers != {version}) or had - Counter(map(_key, prompts)):
        raise InvalidInput(f"{path} holds other rows, or another model's. Choose another file.")
    unanswered = []
    for prompt in prompts:
        had[key := _key(prompt)] -= 1
        if had[key] < 0:
            unanswered.append(prompt)
    return unanswered


def _key(prompt: DataRow) -> str:
    return json.dumps(prompt, sort_keys=True)
