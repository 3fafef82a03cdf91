"""Choosing a node and GPUs for each of a real job's workers."""

from collections import Counter
from collections.abc import Iterable

from myriad_kernel.core.host import NodeResources, Resources, Slot, Workers


def choose_slots(
    workers: Workers, room: NodeResources, apart_from: Iterable[str] | None = None
) -> tuple[Slot, ...]:
    """Each on the fullest node that holds it, which keeps large gaps and GPUs for those in need.

    Replicas first avoid each other's nodes, so that losing one leaves some of them.
    """
    free, one = dict(room.nodes), Workers(workers.each, 1)
    crowding, chosen = Counter(apart_from or ()), []
    for _ in range(min(workers.count, room.fitting(workers))):
        node = min(
            (name for name, left in free.items() if left.fitting(one)),
            key=lambda name: (crowding[name], free[name].milligpus, free[name].millicores, name),
        )
        devices = _fullest_devices(free[node], workers.each)
        free[node] -= workers.each.on(devices)
        crowding[node] += apart_from is not None
        chosen.append(Slot(node, devices))
    return tuple(chosen)


def _fullest_devices(free: Resources, each: Resources) -> tuple[int, ...]:
    """Shares go together, which leaves whole GPUs for the workers that need them."""
    shares, left = each.milligpus_by_device, free.milligpus_by_device
    enough = (device for device in range(len(left)) if shares and left[device] >= shares[0])
    return tuple(sorted(enough, key=left.__getitem__)[: len(shares)])
