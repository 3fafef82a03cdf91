"""Steps, losses and checkpoints in the log of Megatron-LM, which then needs no change."""

import math
import re
from collections.abc import Iterator

from myriad_kernel.drivers.node.ranks.step_lines import StepLine, as_figure, is_step_time

# As `training_log`, `evaluate_and_print_results` and `save_checkpoint` write them.
_STEP = re.compile(r"\biteration +(\d{1,15})/ *(\d{1,15}) \|")
_FIELD = re.compile(r"\| ([a-z ()]{1,40}): +([0-9.eE+-]{1,30}|-?(?i:nan|inf)) (?=\|)")
_VALIDATED = re.compile(r"validation loss at iteration (\d{1,15}) \|")
_SAVING = re.compile(r"saving checkpoint at iteration +\d")
_SAVED = re.compile(r"successfully saved checkpoint (?:from|at) iteration +(\d{1,15})\b")
_STEP_TIME = "elapsed time per iteration (ms)"
_FIGURES = {
    "lm loss": "loss",
    "lm loss value": "eval_loss",
    "learning rate": "learning_rate",
    "grad norm": "grad_norm",
}
_LONGEST_LINE = 4096


def steps_in(output: str, unix_s: float) -> Iterator[StepLine]:
    if "iteration " not in output:
        return
    for line in (line[:_LONGEST_LINE] for line in output.split("\n")):
        if (found := _STEP.search(line)) and _STEP_TIME in (fields := _fields(line)):
            step, steps, step_s = int(found[1]), int(found[2]), fields[_STEP_TIME] / 1000
            timing = step_s if is_step_time(step_s) else None
            yield StepLine(step, _figures(fields), steps or None, unix_s=unix_s, step_s=timing)
        elif found := _VALIDATED.search(line):
            yield StepLine(int(found[1]), _figures(_fields(line)))
        elif found := _SAVED.search(line):
            yield StepLine(int(found[1]), checkpoint=True)
        elif _SAVING.search(line):
            yield StepLine(pause=True)


def _fields(line: str) -> dict[str, float]:
    fields = {}
    for name, text in _FIELD.findall(line):
        try:
            fields[name] = as_figure(float(text))
        except ValueError:
            continue
    return fields


def _figures(fields: dict[str, float]) -> dict[str, float]:
    if fields.get("number of nan iterations"):  # With nothing but those, it prints no loss.
        fields = {"lm loss": math.nan} | fields
    return {ours: fields[theirs] for theirs, ours in _FIGURES.items() if theirs in fields}
