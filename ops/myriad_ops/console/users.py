"""What each user holds and waits for, in the tenants that the caller sees."""

from collections import Counter
from datetime import datetime
from typing import Any

from myriad.resources import JobState
from myriad_kernel.access import Caller
from myriad_kernel.controller import Controller


def user_rows(controller: Controller, caller: Caller) -> dict[str, Any]:
    """`chips` are those that count against limits: with what waits in Slurm, a shared one once."""
    controller.settle()
    state = controller.state
    tenants = set(filter(caller.may_see, state.accounts))
    jobs = Counter((j.tenant, j.owner, j.state) for j in state.jobs.values() if j.tenant in tenants)
    return {
        "rows": [
            {
                "tenant": tenant,
                "user": user,
                "chips": state.accounts[tenant].by_user[user],
                "running": jobs[tenant, user, JobState.RUNNING],
                "waiting": jobs[tenant, user, JobState.PENDING]
                + jobs[tenant, user, JobState.RECOVERING],
            }
            for tenant, user in sorted({key[:2] for key in jobs})
        ],
        # The browser may be in another zone than the one in which bills' months begin.
        "month": f"{datetime.now(state.spec.zone):%Y-%m}",
    }
