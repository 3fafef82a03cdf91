"""What share of its pods' uplinks each running job gets."""

from collections import defaultdict
from collections.abc import Mapping

from myriad.resources import JobState
from myriad_hwsim.collectives.contention import uplink_shares
from myriad_hwsim.topology import Pool
from myriad_kernel.core.attempts import Traffic
from myriad_kernel.core.state import ClusterState


def running_traffic(state: ClusterState) -> dict[int, Traffic]:
    """By job number, for the running jobs that cross an uplink."""
    jobs = (state.jobs[number] for number in state.chips_of)
    return {
        job.number: job.running.traffic
        for job in jobs
        if job.state is JobState.RUNNING and job.running.traffic
    }


def shares_of(traffic: Mapping[int, Traffic], pools: Mapping[str, Pool]) -> dict[int, float]:
    loads: dict[str, dict[int, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for job, its in traffic.items():
        for pool, pod, bytes_per_s in its.loads:
            if pod < pools[pool].pods:  # The pods may have been redrawn since the job started.
                loads[pool][job][pod] = bytes_per_s
    shares = dict.fromkeys(traffic, 1.0)
    for pool, by_job in loads.items():
        for job, share in uplink_shares(by_job, pools[pool].uplink_bytes_per_s).items():
            shares[job] = min(shares[job], share)
    return shares
