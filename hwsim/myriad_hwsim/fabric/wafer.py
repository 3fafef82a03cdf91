"""One wafer, which software sees as one chip."""

from collections.abc import Hashable
from dataclasses import dataclass

from myriad_hwsim.fabric.base import Damage, DirectFabric, Reach
from myriad_hwsim.fabric.crews import Crews


@dataclass(frozen=True, kw_only=True)
class Wafer(DirectFabric):
    """The mesh on the wafer counts as the chip's memory. Wafers meet only over the network."""

    kind = "wafer"
    family = "mesh"

    bytes_per_s: float = 0.0
    latency_s: float = 0.0

    def __post_init__(self) -> None:
        if self.chips != 1:
            raise ValueError(f"chips_per_domain: a wafer is 1 chip, not {self.chips}.")

    @property
    def summary(self) -> str:
        return "a single wafer"

    @property
    def bisection_bytes_per_s(self) -> float:
        return 0.0

    @property
    def diameter(self) -> int:
        return 0

    def neighbours(self, chip: int) -> dict[int, float]:
        return {}

    def route(self, source: int, target: int) -> list[Hashable]:
        return [source]

    def reach(self, crews: Crews) -> Reach:
        raise AssertionError("a crew needs two chips in one domain")

    def surviving_share(self, crews: Crews, domain: int, damage: Damage) -> float:
        return 1.0
