"""Each driver as the conformance checks set it up."""

from myriad.specs.cluster import FaultSpec
from myriad_kernel.core.host import Resources
from myriad_kernel.drivers.in_process import InProcessTrays
from myriad_kernel.drivers.node.hardware.devices import Device, Machine
from myriad_kernel.drivers.node.node import Node
from myriad_kernel.drivers.node.registry import NodeRegistry
from myriad_kernel.drivers.ray.driver import RayDriver
from myriad_kernel.drivers.simulated.actor_trays import ActorTrays
from myriad_kernel.drivers.simulated.faults import injection


class InProcess:
    """How a driver is set up for the checks, and how its hardware is broken."""

    pool = (("name", "a"), ("system", "dgx-h100"), ("chips", 16))
    # Whether another scheduler decides who runs, and is asked first.
    has_queue = False
    patience_s = 120

    def prepare(self, folder):
        """For a new site."""

    def drivers(self, folder, registry, background):
        simulated = self.simulated(registry, background)
        return {"simulated": simulated, "ray": RayDriver(registry, background)}

    def nodes(self, folder):
        return NodeRegistry.embedded(Resources.of(4, 10**9, 0))

    def simulated(self, registry, background):
        return InProcessTrays([])

    def left_workers(self):
        return []

    def break_tray(self, site, tray):
        fault = FaultSpec(target=f"{tray}/card-0")
        state, now_s = site.controller.state, site.controller.clock.now_s
        site.trays.simulate(injection(state.inventory, fault, now_s))


class InActors(InProcess):
    def simulated(self, registry, background):
        return ActorTrays(2, registry, background, [])


class Machines(InProcess):
    """The `ray` driver, with two machines whose calls are served in this process."""

    pool = (("name", "a"), ("system", "dgx-h100"), ("driver", "ray"))

    def nodes(self, folder):
        return NodeRegistry([machine(name, folder) for name in ("gpu01", "gpu02")])

    def break_tray(self, site, tray):
        registry = site.driver.tasks.registry
        del registry.nodes[tray.partition("/")[2]]
        for observe in registry.observers:
            observe()


def machine(name, folder, chips=8, pool="a"):
    for part in ("cache", "leases"):
        (folder / name / part).mkdir(parents=True, exist_ok=True)
    devices = tuple(Device(f"{name}-{number}") for number in range(chips))
    offers = Machine(pool, devices, tuple(range(chips)), 10**10, ("CUDA_VISIBLE_DEVICES",))
    return Node(name, "127.0.0.1", Resources(), folder=folder / name, machine=offers)
