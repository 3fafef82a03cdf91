"""One process's place among those that tune a model together, and how they share the model."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.nn.parallel import DistributedDataParallel

from myriad_modelbuilder.models.serving.engine.loader import arithmetic_type
from myriad_modelbuilder.models.tuning.messages import Gang
from myriad_modelbuilder.models.tuning.packs import GPU_PACK_TOKENS, PACK_TOKENS

# The longest that a rank waits for another, which may be loading the model or saving it.
_TIMEOUT = timedelta(minutes=30)


@dataclass(frozen=True)
class Ranks:
    """By default, one process on a CPU."""

    own: int = 0
    count: int = 1
    is_sharded: bool = False
    device: torch.device = torch.device("cpu")  # noqa: RUF009
    # Of the arithmetic, and of weights that do not learn. The others are always fp32.
    dtype: torch.dtype = torch.float32
    pack_tokens: int = PACK_TOKENS

    def sum(self, values: Sequence[float]) -> list[float]:
        return self._reduce(values, dist.ReduceOp.SUM)

    def most(self, values: Sequence[float]) -> list[float]:
        return self._reduce(values, dist.ReduceOp.MAX)

    def agreed(self) -> "Ranks":
        """Ranks send each other weights, so all compute in fp32 if any has to."""
        needs_fp32 = self.most([self.dtype == torch.float32])[0]
        return replace(self, dtype=torch.float32) if needs_fp32 else self

    def autocast(self) -> AbstractContextManager[Any]:
        is_mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype) if is_mixed else nullcontext()

    def spread(self, model: Any, layer_classes: Sequence[str]) -> Any:
        """Put a model that lies on the host onto the devices. Returns what training should call."""
        if not self.is_sharded:
            self._move(model)
            if self.count == 1:
                return model
            # All have read the same files. An expert that no token reaches has no gradient.
            return DistributedDataParallel(
                model, init_sync=False, forward_sync_buffers=False, find_unused_parameters=True
            )
        options = {
            "mesh": init_device_mesh(self.device.type, (self.count,)),
            "mp_policy": MixedPrecisionPolicy(self.dtype, torch.float32, cast_forward_inputs=False),
            "reshard_after_forward": True,
        }
        # A layer at a time, so that no device ever holds the whole model. Inner ones go first.
        layers = [each for each in model.modules() if type(each).__name__ in layer_classes]
        for module in [*reversed(layers), model]:
            self._move(module)
            fully_shard(module, **options)
        model.set_reduce_scatter_unused_params(True)
        return model

    def _move(self, module: Any) -> None:
        for weight in module.parameters():
            if not isinstance(weight, DTensor):
                dtype = torch.float32 if weight.requires_grad else self.dtype
                weight.data = weight.data.to(self.device, dtype)
        if not self.is_sharded:  # FSDP moves the buffers itself.
            module.to(self.device)

    def _reduce(self, values: Sequence[float], operation: Any) -> list[float]:
        if self.count == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64, device=self.device)
        dist.all_reduce(tensor, operation)
        return list(tensor.tolist())


def whole(tensor: torch.Tensor) -> torch.Tensor:
    """Every rank must ask for a sharded one at the same time."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def own_part(tensor: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """A copy of a whole tensor, on the device of a weight and sharded as that is."""
    copy = tensor.to(like.device, copy=True)
    if isinstance(like, DTensor):
        return distribute_tensor(copy, like.device_mesh, like.placements, src_data_rank=None)
    return copy


@contextmanager
def joined(gang: Gang, rank: int, scratch: Path | None) -> Iterator[Ranks]:
    """Losing another rank raises `ConnectionError`."""
    count, device, backend = sum(gang.processes), {}, "gloo"
    if torch.cuda.is_available():
        gpu, backend = torch.device("cuda", gang.own_ranks.index(rank)), "nccl"
        torch.cuda.set_device(gpu)
        torch.cuda.init()  # Or a device mesh would choose a GPU again, by the rank.
        device = {"device": gpu, "dtype": arithmetic_type(), "pack_tokens": GPU_PACK_TOKENS}
    if count == 1:
        yield Ranks(**device)
        return
    try:
        store = _store(gang, rank, scratch)
        dist.init_process_group(backend, store=store, rank=rank, world_size=count, timeout=_TIMEOUT)
        yield Ranks(rank, count, gang.is_sharded, **device).agreed()
    except RuntimeError as error:
        # Gloo raises no class of its own, but names its source file.
        if isinstance(error, dist.DistError) or "/gloo/" in str(error):
            # NCCL gives the cause on a later line, and a stack trace may follow it.
            raise ConnectionError(str(error).partition("\nException raised from")[0]) from error
        raise
    # A rank that left now might cut off another, which is still in the last collective.
    with suppress(dist.DistError):
        if store.add("finished", 1) == count:
            store.set("all finished", "")
        store.wait(["all finished"])


def _store(gang: Gang, rank: int, scratch: Path | None) -> Any:
    """One tray needs no port. Left to itself, `TCPStore` would listen on every interface."""
    count = sum(gang.processes)
    if len(gang.processes) == 1:
        assert scratch
        store = dist.FileStore(str(scratch / "rendezvous"), count)
        store.set_timeout(_TIMEOUT)
        return store
    if rank:
        return dist.TCPStore(gang.address, gang.port, count, timeout=_TIMEOUT)
    family = socket.AF_INET6 if ":" in gang.address else socket.AF_INET
    try:
        listener = socket.create_server((gang.address, gang.port), family=family, backlog=count)
    except OSError as error:  # Something has taken the port since it was chosen.
        raise ConnectionError(error.strerror) from error
    return dist.TCPStore(
        gang.address, gang.port, count, True, _TIMEOUT, master_listen_fd=listener.detach()
    )
