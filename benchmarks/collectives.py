"""The collective engine's error on published runs, with each source left out of the fit."""

from collections.abc import Iterator

from benchmarks.harness import Figure, Inputs, at_most, measured, shown, span
from benchmarks.support.published import MEASUREMENTS
from myriad_hwsim.calibration import collectives
from myriad_hwsim.collectives.constants import Constants

MEASURES = (
    ("Median error", 0.20),
    ("Median error above 1 MiB", 0.15),
    ("Mean error above 64 MiB", 0.10),
)


def run(inputs: Inputs) -> Iterator[Figure]:
    runs = collectives.read_measurements(MEASUREMENTS / "collectives.csv")
    errors = collectives.held_out_errors(runs)
    of_sources = [
        collectives.scores([pair for pair in errors if pair[0].source == source])
        for source in {each.source for each in runs}
    ]
    unfitted = collectives.scores(collectives.errors_under(Constants(), runs))
    for n, ((what, most), error) in enumerate(
        zip(MEASURES, collectives.scores(errors), strict=True)
    ):
        known = [scores[n] for scores in of_sources if scores[n] >= 0]  # Else it has no such row.
        detail = f"sources {span(known, '%')}; with no fit {shown(unfitted[n], '%')}"
        yield measured(what, error, "%", at_most(most), detail)
