"""How fast a serving estimate is: `python -m benchmarks.inference`."""

import functools
import statistics
import timeit

from myriad_hwsim import Pool, ServingLayout, ServingLoad, estimate_serving, load_catalog
from myriad_hwsim.models import builtin_shape

REPLICAS = (
    ("llama3-70b", "dgx-h100", ServingLayout(tp=4)),
    ("llama3-405b", "mi300x", ServingLayout(tp=8, pp=2)),
    ("deepseek-v3", "gb200-nvl72", ServingLayout(tp=32, ep=32)),
)


def main() -> None:
    catalog = load_catalog()
    print("One serving estimate, placement included (median, measured on this host)")
    for model, system, layout in REPLICAS:
        load = ServingLoad(builtin_shape(model), 1024, 256, precision="fp8")
        pool = Pool(system, catalog[system], 64)
        estimate = functools.partial(estimate_serving, load, layout, pool, range(layout.chips))
        time_ms = statistics.median(timeit.repeat(estimate, number=1, repeat=200)) * 1e3
        print(f"  {model:12} {layout.chips:3} × {system:12} {time_ms:.2f} ms   target: under 1 ms")


if __name__ == "__main__":
    main()
