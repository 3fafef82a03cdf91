"""What the cluster file lets a tenant's programs reach."""

from collections.abc import Sequence
from pathlib import Path

from myriad.errors import InvalidInput, PermissionDenied
from myriad.specs.cluster import ClusterSpec
from myriad.specs.mounts import MountSpec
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
