"""The graph of a workflow's blocks, and which of them make its output."""

from collections.abc import Collection, Mapping, Sequence
from graphlib import TopologicalSorter

from myriad_toolkit.values.parsing import names_shown
from myriad_toolkit.workflows.block import Workflow
from myriad_toolkit.workflows.exclusion import Exclusion

# Their results hold none of the text that they were given.
_OPAQUE = ("approval", "branch", "retrieve")


class Graph:
    """The blocks of an app or a map, with those beside it that each waits for."""

    def __init__(self, workflow: Workflow, needs: Mapping[str, Sequence[str]]) -> None:
        self.workflow, self.needs = workflow, needs
        self._upstream: dict[str, set[str]] = {}
        for name in TopologicalSorter(needs).static_order():
            self._upstream[name] = {name}.union(*(self._upstream[need] for need in needs[name]))
        self.answers = self._answers() if workflow.output is None else []

    def answer(self, skipped: Collection[str], rejected: Collection[str]) -> str | None:
        """The block whose result is the output, where the workflow names none.

        After a rejection, only the first of the `answers` that waits for that approval counts.
        """
        for name in self.answers:
            awaited = self._upstream[name].intersection(rejected)
            if name not in skipped:
                return name if len(awaited) == len(rejected) else None
            if awaited:
                return None
        return None

    def _answers(self) -> list[str]:
        """The last block that no other needs, then those that can only run in its place."""
        needed = {need for needs in self.needs.values() for need in needs}
        last, *others = [name for name in self.workflow.blocks if name not in needed][::-1]
        answers = [last]
        if others:
            exclusion = Exclusion(self.workflow.blocks, self._upstream)
            for name in others:
                if all(exclusion.never_both(name, later) for later in answers):
                    answers.append(name)
        return answers


def blocks_behind(graphs: Mapping[str, Graph], verbatim: bool, prefix: str = "") -> set[str]:
    """The blocks whose text may reach the output, or with `verbatim`, do so by templates alone.

    `graphs` has the app under "", and each map under `MAP/`. Blocks are named `NAME` or
    `MAP/NAME`. What a map takes from outside itself has no prefix, and is looked up there.
    """
    workflow, behind, seen = graphs[prefix].workflow, set[str](), set[str]()
    pending = {*graphs[prefix].answers, *names_shown(workflow.output)}
    while pending:
        seen.add(name := pending.pop())
        if (block := workflow.blocks.get(name)) is None:
            behind.add(name)
        elif isinstance(block, Workflow):
            inside = blocks_behind(graphs, verbatim, f"{prefix}{name}/")
            pending |= inside | names_shown(block._templates())
        elif block.type not in _OPAQUE:
            behind.add(prefix + name)
            if block.type == "template" or not verbatim:
                pending |= names_shown(block._templates())
        pending -= seen
    return behind
