"""The `slurm` driver in the conformance suite's sites."""

import hashlib

from benchmarks.support.slurm_lab import slurm
from myriad_kernel.drivers.slurm.client import Slurm
from myriad_kernel.drivers.slurm.driver import SlurmDriver
from myriad_kernel.drivers.slurm.queue import Pace
from tests.kernel.drivers import rigs

QUICK = Pace(soonest_s=0.3, usual_s=1.5, idle_s=1.5, longest_backoff_s=1, queue_full_s=0.5)


class Watched(Slurm):
    """Notes each command. `before` may raise in its place, and `after` may change its answer."""

    def __init__(self):
        super().__init__()
        self.commands = []
        self.before, self.after = lambda command: None, lambda command, text: text

    async def _run(self, *command, stdin=""):
        self.commands.append((*command, stdin))
        self.before(command)
        return self.after(command, await self.answer(command, stdin))

    async def answer(self, command, stdin):
        return await super()._run(*command, stdin=stdin)

    def count(self, program):
        return sum(command[0] == program for command in self.commands)


class OnSlurm(rigs.InProcess):
    has_queue, patience_s, pace = True, 400, QUICK

    def __init__(self, partition, work_dir):
        self.partition, self.work_dir, self.slurm = partition, work_dir, Watched()
        self.pool = {"name": "a", "system": "dgx-h100", "driver": "slurm"}
        self.pool |= {"partition": partition, "work_dir": str(work_dir)}

    def prepare(self, folder):
        slurm("scancel", f"--partition={self.partition}")

    def nodes(self, folder):
        """Agents find orphans by the home's name, and all the lab's nodes are one machine."""
        registry = super().nodes(folder)
        self.home = registry.namespace = f"myriad-{hashlib.sha256(bytes(folder)).hexdigest()[:16]}"
        return registry

    def drivers(self, folder, registry, background):
        return {"slurm": SlurmDriver(self.home, background, self.slurm, self.pace)}

    def break_tray(self, site, tray):
        node = tray.partition("/")[2]
        slurm("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=a fan")

    def jobs(self, fields="%T"):
        """This site's, oldest first, as Slurm lists them."""
        lines = slurm("squeue", "-h", "-t", "all", "--sort=i", "-o", f"%j {fields}").splitlines()
        return [line.partition(" ")[2] for line in lines if line.startswith(self.home)]
