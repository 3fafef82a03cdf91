"""How wrong an estimate may be, drawn from the errors on models that were left out of the fit."""

import math
import random

from myriad_hwsim.models import ModelShape
from myriad_hwsim.training.constants import shipped_fit


def drawn_error(shape: ModelShape, system: str, basis: str, setting: str, seed: int) -> float:
    """True ÷ predicted step time. The same arguments always give the same error.

    One part is shared by all runs of the model on the system. The other is drawn for each
    `setting`, which names all else about the run, such as its size and layout.
    """
    fit, kind = shipped_fit(), "moe" if shape.experts else "dense"
    errors, ranges = fit.errors[kind], fit.ranges[kind]
    # As the calibration does, take models with the same layers for one, whatever their names.
    pair = f"{seed} {system} {shape.layers} {shape.hidden} {shape.heads} {shape.mlp_width} {kind}"
    log = random.Random(pair).choice(errors["shared"])
    log += random.Random(f"{pair} {setting}").choice(errors["own"])
    return math.exp(log * math.log(ranges[basis]) / math.log(ranges["calibrated"]))
