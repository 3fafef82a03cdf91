"""What the scheduler keeps for a tenant, as `RemovedTenants` needs it."""

from myriad_kernel.controller import Controller
from myriad_modelbuilder.scheduler.queue.fair_share import FairShare


class RecentUse:
    """Fair share's memory of stored usage, which has to go wherever that goes."""

    def __init__(self, controller: Controller, fair_share: FairShare) -> None:
        self._controller, self._fair_share = controller, fair_share

    def tenants(self) -> set[str]:
        return set()

    async def move(self, old: str, new: str) -> None:
        state = self._controller.state
        half_life_s = state.spec.policy.fair_share_half_life
        self._fair_share.move(old, new, half_life_s)
        self._fair_share.regroup(state.accounts.values(), half_life_s)
