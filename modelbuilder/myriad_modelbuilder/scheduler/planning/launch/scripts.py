"""A plan as a file that starts it.

A job's name and its model's name are users' text. They appear only quoted, or reduced to a name
that Slurm can hold, and never in a comment.
"""

import math
import shlex
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from myriad.errors import InvalidInput
from myriad.resources import Plan
from myriad.specs.jobs import Layout, ModelJobSpec, SimulatedServeSpec, TrainingSpec
from myriad.units import counted
from myriad_hwsim.catalog import System
from myriad_hwsim.faults import closed_form
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import framework_of
from myriad_kernel.drivers.slurm.script import batch_script, job_name, time_limit
from myriad_modelbuilder.scheduler.planning.framework_rules import (
    STACKS_WITHOUT_TORCH,
    megatron_problem,
    runs_megatron,
    runs_torchtitan,
)
from myriad_modelbuilder.scheduler.planning.launch.job_file import job_file
from myriad_modelbuilder.scheduler.planning.launch.megatron import megatron_launch
from myriad_modelbuilder.scheduler.planning.launch.settings import planned_run
from myriad_modelbuilder.scheduler.planning.launch.torchtitan import torchtitan_recipe
from myriad_modelbuilder.scheduler.planning.launch.vllm import vllm_launch, weights_of
from myriad_modelbuilder.scheduler.planning.totals import (
    USUAL_FAILURE_RATE,
    checkpoint_interval_s,
)

Target = Literal["megatron", "torchtitan", "vllm", "sbatch", "job"]

_START_UP_S = 1800  # Assumed, and added to a time limit.
_TRIAL = (
    "--mock-data --tokenizer-type NullTokenizer --lr 1e-4 --exit-interval 20 --log-interval 1 "
    "--eval-iters 0 --eval-interval 1000"
)
_ON_EACH_NODE = "Run it on each node, with that node's NODE_RANK and the first one's MASTER_ADDR."
_WHO_MAY_CALL = (
    "It answers only its own machine. To answer others, set LISTEN=0.0.0.0, and let only your "
    "proxy or router reach the port: VLLM_API_KEY leaves some paths open, such as /invocations."
)
_NODE_RANK = '"${NODE_RANK:?give this node a number, from 0}"'
_MASTER_ADDR = '"${MASTER_ADDR:?give the address of node 0}"'


@dataclass(frozen=True)
class _Nodes:
    count: int
    chips_each: int

    @classmethod
    def of(cls, chips: int, layout: Layout, pool: Pool) -> "_Nodes":
        """Launchers give every node the same number of processes.

        Groups that talk in every layer were timed inside a domain, so no node's end may cut one.
        """
        tray, tp = pool.system.chips_per_tray, layout.tp or 1
        sizes = [node.chips for node in pool.nodes] if pool.nodes else [tray] * (pool.chips // tray)
        equal = [n for n in range(1, tray + 1) if chips % n == 0]
        possible = [n for n in equal if n * sum(size >= n for size in sizes) >= chips]
        if pool.nodes and not possible:
            raise InvalidInput(
                f"A launcher gives every node as many chips, and the machines of {pool.name} "
                f"cannot share {chips:,} equally. Ask for another number, or use `myriad submit`."
            )
        groups = [tp, tp * (layout.cp or 1), layout.ep or 1] * (
            tray == pool.system.chips_per_domain
        )
        each = max(possible or equal, key=lambda n: (sum(n % group == 0 for group in groups), n))
        return cls(chips // each, each)

    def __str__(self) -> str:
        return f"{counted(self.count, 'node')} of {counted(self.chips_each, 'chip')}"


class _Program(NamedTuple):
    nodes: _Nodes
    notes: Sequence[str]
    on_each_node: str  # shell commands
    beforehand: str = ""  # shell commands that run once
    copies: int = 1


def emit(target: Target, spec: ModelJobSpec, plan: Plan, pools: Mapping[str, Pool]) -> str:
    """`InvalidInput` says why the target cannot start the plan."""
    pool = pools[plan.shares[-1].pool]
    if target == "job":
        if not isinstance(spec, SimulatedServeSpec):
            raise InvalidInput("only a serving plan needs this. Submit the job as it is.")
        return job_file(spec, plan)
    if isinstance(spec, SimulatedServeSpec):
        if target not in ("vllm", "sbatch"):
            raise InvalidInput(f"{target} trains, and this job serves. Emit vllm or sbatch.")
        program = _vllm(spec, plan, pools, target == "sbatch")
    else:
        assert isinstance(spec, TrainingSpec)
        if target == "vllm":
            raise InvalidInput("vllm serves, and this job trains. Emit megatron or torchtitan.")
        if len(plan.shares) > 1:
            raise InvalidInput("No framework's own launcher spans pools. Name one pool, or none.")
        if target != "sbatch" and pool.system.stack in STACKS_WITHOUT_TORCH:
            raise InvalidInput(f"{target} does not run on {pool.system.chip.name}.")
        if target == "torchtitan":
            return _recipe_file(spec, plan, pool)
        run, _ = planned_run(spec, plan)
        if target == "megatron" or runs_megatron(run, pool.system):
            program = _megatron(spec, plan, pool)
        elif runs_torchtitan(run, pool.system):
            program = _torchtitan(spec, plan, pool)
        else:
            raise InvalidInput(
                "A batch script starts Megatron-LM or torchtitan, and this plan is for "
                f"{framework_of(run, pool.system).name}."
            )
    notes = [*program.notes, *plan.warnings]
    if getattr(spec, "command", None):
        notes.append("The job's own command is not in this file. `myriad submit` runs that.")
    if target == "sbatch":
        return _batch_file(spec, plan, pool.system, program._replace(notes=notes))
    notes += [_ON_EACH_NODE] * (program.nodes.count > 1)
    parts = (_comment(notes), "set -euo pipefail", program.beforehand, program.on_each_node)
    return "\n".join(["#!/bin/bash", *filter(None, parts)]) + "\n"


def _batch_file(spec: ModelJobSpec, plan: Plan, system: System, program: _Program) -> str:
    limit_s, nodes, notes = spec.time_limit, program.nodes, list(program.notes)
    if not limit_s and plan.days_high:
        limit_s = plan.days_high * 86400 + _START_UP_S
    if nodes.count > 1 and system.chips_per_domain > system.chips_per_tray:
        notes.append(
            f"The times assume that neighbouring nodes share a domain of "
            f"{system.chips_per_domain:,} chips. Under topology/block, ask for that with --segment."
        )
    directives: dict[str, str | int | None] = {
        "job-name": job_name(spec.name or spec.model.name),
        "nodes": nodes.count,
        "ntasks-per-node": 1,
        "gpus-per-node": nodes.chips_each,
        # The script of a split plan also starts smaller workers, and no option undoes this.
        "exclusive": nodes.chips_each == system.chips_per_tray and len(plan.stages) < 2,
        "time": time_limit(limit_s) if limit_s else None,
        "array": f"0-{program.copies - 1}" if program.copies > 1 else None,
    }
    lines = [
        _comment(notes),
        'MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)',
        "# Jobs that share a node need ports of their own.",
        "export MASTER_ADDR MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))",
        program.beforehand,
        f"start() {{\n{textwrap.indent(program.on_each_node, '  ')}\n}}",
        "export -f start",
        """srun --kill-on-bad-exit=1 bash -c 'NODE_RANK=$SLURM_NODEID start "$@"' start "$@"\n""",
    ]
    return batch_script(directives, "\n".join(filter(None, lines)))


def _megatron(spec: TrainingSpec, plan: Plan, pool: Pool) -> _Program:
    system = pool.system
    if (launch := megatron_launch(spec, plan, system)) is None:
        raise InvalidInput(
            f"{megatron_problem(*planned_run(spec, plan), system)} For plans that it can run, set "
            "`framework: megatron-core` in the job."
        )
    nodes = _Nodes.of(plan.shares[0].chips, plan.layout, pool)
    notes = [
        f"Megatron-LM on {nodes}, from the folder of its pretrain_gpt.py. A step should take "
        f"{plan.step_s_low:.3g} to {plan.step_s_high:.3g} s.",
        "As arguments, give the flags for your data, tokenizer, optimiser and checkpoints. The "
        f"plan's days assume a checkpoint every {counted(_checkpoint_steps(spec, plan), 'step')}. "
        "With no arguments it tries 20 steps on mock data.",
        *launch.notes,
    ]
    command = _command(f"{_torchrun(nodes)} pretrain_gpt.py", launch.flags)
    trial = f"(($#)) || set -- {_TRIAL}"
    return _Program(nodes, notes, command, "\n".join([*_exports(launch.environment), trial]))


def _torchtitan(spec: TrainingSpec, plan: Plan, pool: Pool) -> _Program:
    nodes = _Nodes.of(plan.shares[0].chips, plan.layout, pool)
    source, notes = torchtitan_recipe(spec, plan, pool.system, _checkpoint_steps(spec, plan))
    beforehand = (
        'export HF_ASSETS="${HF_ASSETS:?give the folder of the tokenizer}"\n'
        'export DATASET="${DATASET:?give the name of a torchtitan data set}"\n'
        f"cat > \"recipe_$SLURM_JOB_ID.py\" <<'RECIPE'\n{source}RECIPE"
    )
    flags = ['--module "recipe_$SLURM_JOB_ID"', "--config plan"]
    about = f"torchtitan 0.4 on {nodes}, from a folder that all nodes share."
    command = _command(f"{_torchrun(nodes)} -m torchtitan.train", flags)
    return _Program(nodes, [about, *notes], command, beforehand)


def _recipe_file(spec: TrainingSpec, plan: Plan, pool: Pool) -> str:
    nodes = _Nodes.of(plan.shares[0].chips, plan.layout, pool)
    source, notes = torchtitan_recipe(spec, plan, pool.system, _checkpoint_steps(spec, plan))
    about = (
        f"A recipe for torchtitan 0.4 on {nodes}. Save it as recipe.py, set HF_ASSETS to the "
        "tokenizer's folder and DATASET to a data set's name, and run on each node:"
    )
    torchrun = _torchrun(nodes, "$NODE_RANK", "$MASTER_ADDR")
    command = f"#   {torchrun} -m torchtitan.train --module recipe --config plan"
    parts = (_comment([about]), command, _comment([*notes, *plan.warnings]), source)
    return "\n".join(filter(None, parts))


def _vllm(
    spec: SimulatedServeSpec, plan: Plan, pools: Mapping[str, Pool], is_batch: bool
) -> _Program:
    is_split, gangs = len(plan.stages) > 1, 1 if spec.request_rate else spec.gangs
    notes, commands, remarks = [], dict[str, str](), dict[str, None]()
    for stage in plan.stages:
        copies, launch = gangs * stage.replicas, vllm_launch(spec, stage)
        nodes = _Nodes.of(stage.chips, stage.layout, pools[stage.pool])
        each = " each" * (copies > 1)
        role = f" with the argument {stage.role}" * is_split
        notes.append(f"vLLM 0.36: start {counted(copies, 'instance')}{role} on {nodes}{each}.")
        if is_batch and is_split:
            notes.append(
                f"  sbatch --nodes={nodes.count} --gpus-per-node={nodes.chips_each} "
                f"--array=0-{copies - 1} SCRIPT {stage.role}"
            )
        remarks |= dict.fromkeys(launch.notes)
        lines = _exports(launch.environment)
        flags = [*launch.flags, '--host "$LISTEN"', '--port "$PORT"']
        if nodes.count > 1:
            lines.append(f'[[ {_NODE_RANK} == 0 ]] || set -- --headless "$@"')
            flags += [f"--nnodes {nodes.count}", '--node-rank "$NODE_RANK"', *_master()]
        commands[stage.role] = "\n".join([*lines, _command('exec vllm serve "$MODEL"', flags)])
    notes += [*remarks, _WHO_MAY_CALL]
    weights, port = weights_of(spec.model), "8000"
    if is_batch and (is_split or copies > 1):
        port = "$((8000 + SLURM_JOB_ID % 1000))"
        notes.append("Instances may share a node, so each takes port 8000 + its job's id % 1000.")
    beforehand = [
        f"[[ -v MODEL ]] || MODEL={shlex.quote(weights)}" if weights else "",
        'export MODEL="${MODEL:?give the folder or the hub id of the weights}"',
        f"export PORT=${{PORT:-{port}}} LISTEN=${{LISTEN:-127.0.0.1}}",
    ]
    script = _by_role(commands) if is_split else commands["both"]
    return _Program(nodes, notes, script, "\n".join(filter(None, beforehand)), copies)


def _by_role(commands: Mapping[str, str]) -> str:
    cases = (
        f"{role})\n  shift\n{textwrap.indent(command, '  ')};;"
        for role, command in commands.items()
    )
    return "\n".join(
        [
            "export VLLM_NIXL_SIDE_CHANNEL_HOST=${VLLM_NIXL_SIDE_CHANNEL_HOST:-$(hostname)}",
            "export VLLM_NIXL_SIDE_CHANNEL_PORT=$((30000 + PORT % 3000 * 10))",
            'case "${1:-}" in',
            *cases,
            '*) echo "Give prefill or decode as the first argument." >&2; exit 2;;',
            "esac",
        ]
    )


def _checkpoint_steps(spec: TrainingSpec, plan: Plan) -> int:
    mttf_s = closed_form.mttf_s(plan.shares[0].chips, USUAL_FAILURE_RATE)
    return math.ceil(checkpoint_interval_s(spec, plan.step_s, mttf_s) / plan.step_s)


def _torchrun(nodes: _Nodes, rank: str = _NODE_RANK, address: str = _MASTER_ADDR) -> str:
    where = [f"--node-rank {rank}", *_master(address)] if nodes.count > 1 else ["--standalone"]
    sizes = f"torchrun --nnodes {nodes.count} --nproc-per-node {nodes.chips_each}"
    return (" \\\n  " if rank == _NODE_RANK and nodes.count > 1 else " ").join([sizes, *where])


def _master(address: str = _MASTER_ADDR) -> list[str]:
    return [f"--master-addr {address}", '--master-port "${MASTER_PORT:-29500}"']


def _command(program: str, flags: Iterable[str]) -> str:
    return " \\\n  ".join([program, *flags, '"$@"'])


def _exports(environment: Mapping[str, str]) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in environment.items()]


def _comment(notes: Iterable[str]) -> str:
    lines = (line for note in notes for line in textwrap.wrap(note, 98, break_on_hyphens=False))
    return "\n".join(f"# {line}" for line in lines)
