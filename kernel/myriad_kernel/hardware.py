"""From a cluster's spec to its simulated hardware."""

from myriad.errors import InvalidInput
from myriad.specs.cluster import ClusterSpec
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.topology import Pool


def build_pools(spec: ClusterSpec) -> dict[str, Pool]:
    catalog = load_catalog(spec.systems)
    pools = {}
    for index, pool in enumerate(spec.pools):
        try:
            fields = pool.model_dump() | {"system": catalog[pool.system]}
            pools[pool.name] = Pool(**fields)
        except InvalidInput as error:
            raise InvalidInput(f"pools[{index}]: {error}", error.reason) from None
    return pools
