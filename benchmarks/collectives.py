"""The collective engine's error on published runs, with each source left out of the fit.

Error is |predicted ÷ measured − 1|, within each source and then averaged across sources. The fit is
robust least squares on log time, with each constant drawn toward its default. The formulas and
defaults were chosen with every row in view.

- Small messages depend on the site: up to 1 MiB, sources differ from each other by a median of 47%.
  The engine stays near well-tuned InfiniBand or RoCE. Between hosts and up to 16 MiB, it is 25 to
  75% low on AWS's EFA and on one untuned cluster.
- The one very large run, of 1,440 GB200 chips, is predicted about 50% low at 512 MiB, and 5 to 20%
  low from 2 GiB.
- No measurement covers broadcast; gathers or all-to-all across domains; a torus beyond 2×2×1;
  UB-Mesh, rings or two switch levels; contention, faults or the bridge between vendors.
"""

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
    runs = runs[:: inputs.size(1, 20)]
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
