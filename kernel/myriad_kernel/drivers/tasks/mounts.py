"""What the cluster file lets a tenant's programs reach."""

from collections.abc import Sequence
from pathlib import Path

from myriad.errors import InvalidInput, PermissionDenied
from myriad.specs.cluster import ClusterSpec
from myriad.specs.mounts import MountSpec
from myriad.specs.real_jobs import CommandSpec
from myriad_kernel.drivers.node.sandbox import Mount, Sandbox


def sandbox_for(
    cluster: ClusterSpec, tenant: str, mounts: Sequence[MountSpec], private: Sequence[Path]
) -> Sandbox:
    """With the mounts of paths. Those of data sets and models have yet to reach the node."""
    is_on = tenant not in cluster.allow_unsandboxed
    for mount in mounts:
        if not is_on and mount.target != mount.path:
            raise InvalidInput(
                f"mounts: tenant {tenant} has no sandbox, so nothing can be put at {mount.target}. "
                "Use a path where it is.",
                "BAD_MOUNT",
            )
    paths = tuple(_allowed(cluster, tenant, mount) for mount in mounts if mount.path)
    return Sandbox(paths, tuple(private), is_on)


def pool_for_image(cluster: ClusterSpec, tenant: str, spec: CommandSpec) -> str:
    """The one that it names, or else the first that runs containers."""
    pools = [pool.name for pool in cluster.pools if pool.containers]
    if not (pool := next((name for name in pools if spec.named_pools in ((), (name,))), None)):
        advice = f"Choose pool {pools[0]}" if pools else "The cluster has none"
        problem = f"image: only a Slurm pool that has `containers` runs one. {advice}."
        raise InvalidInput(problem, "NOT_FOR_THIS_DRIVER")
    if tenant not in cluster.allow_unsandboxed:
        raise PermissionDenied(
            f"image: the site's containers are no sandbox, and tenant {tenant} must have one. An "
            f"admin can trust it: myriad cluster allow-commands {tenant} --no-sandbox",
            "COMMANDS_NOT_ALLOWED",
        )
    return pool


def _allowed(cluster: ClusterSpec, tenant: str, mount: MountSpec) -> Mount:
    source = Path(str(mount.path))
    theirs = [each for each in cluster.allow_mounts if tenant in (each.tenants or [tenant])]
    covering = [each for each in theirs if source.is_relative_to(each.path)]
    if fitting := [each.path for each in covering if each.writable or not mount.writable]:
        return Mount(source, Path(mount.target), mount.writable, Path(min(fitting, key=len)))
    if covering:
        problem = f"may only read {source}"
    else:
        others = ", ".join(each.path for each in theirs[:10])
        problem = f"may not mount {source}" + (f", only what is in {others}" if others else "")
    raise PermissionDenied(
        f"mounts: tenant {tenant} {problem}. An admin can allow it: myriad cluster allow-mount "
        f"{source} --tenant {tenant}{' --writable' * mount.writable}",
        "MOUNT_NOT_ALLOWED",
    )
