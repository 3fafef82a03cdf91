"""Choosing a model job's pool, layout and chips by the speed that each would give."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from myriad.resources import Plan
from myriad_hwsim.fabric.masks import whole_blocks
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Ranks
from myriad_kernel.core.attempts import Traffic
from myriad_kernel.core.chipset import ChipSet, set_of, union
from myriad_kernel.core.leases import Gang, Share
from myriad_kernel.core.uplinks import shares_of
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest, FreeChips
from myriad_modelbuilder.scheduler.placement.placer import Option, Placer, place_gangs
from myriad_modelbuilder.scheduler.planning import Candidate, Evaluation, Workload, evaluate
from myriad_modelbuilder.scheduler.planning.planner import step_s_on

# A job gives up this share of its speed rather than break as many whole domains as it has chips.
_WHOLE_DOMAIN_WORTH = 0.02
# Running this far behind the fastest, a plan cannot win on contention or on domains spared.
_HOPELESS = 1.5
# Splits over the same pools meet much the same neighbours, and each takes long to place.
_HOPELESS_SPLIT = 1.1
_UPLINK_SHARES_TIMED = (1 / 2, 1 / 4, 1 / 8)
_NEWCOMER = 0  # No job has this number.

# For each of an option's pools, each gang's chips in rank order.
_Gangs = tuple[list[list[int]], ...]


@dataclass(frozen=True)
class Neighbours:
    """The running jobs that use uplinks, by job number."""

    traffic: Mapping[int, Traffic]
    chips: Mapping[int, int]


@dataclass(frozen=True)
class PlacementChoice:
    gangs: tuple[Gang, ...]
    plan: Plan
    runner_up: Plan | None
    traffic: Traffic | None
    # How much CP-SAT's placement scored above the best greedy one; None if it was not needed.
    solver_gain: float | None


@dataclass(frozen=True)
class _Trial:
    option: Option
    candidate: Candidate
    ranks: _Gangs
    by_solver: bool
    sides: list[Ranks]
    evaluation: Evaluation

    @property
    def plan(self) -> Plan:
        return self.evaluation.plan


@dataclass(frozen=True)
class PlacementChooser:
    """All that one choice needs, so that it can be made in another process."""

    placer: Placer
    workload: Workload
    # Options that fit, each with the chips that it may use.
    offers: Sequence[tuple[Option, ChipSet]]
    neighbours: Neighbours

    def choose(self) -> PlacementChoice:
        trials: list[_Trial] = []
        for option, free in self.offers:
            ideal_s = option.candidates[0].step_s / _HOPELESS_SPLIT
            if len(option.wants) == 1 or all(ideal_s < trial.plan.step_s for trial in trials):
                trials += self._trials(option, free)
        trials.sort(key=lambda trial: -trial.plan.tokens_per_s)
        fastest = trials[0].plan.tokens_per_s
        contenders = [t for t in trials if t.plan.tokens_per_s * _HOPELESS > fastest]
        if self.placer.policy != "predicted":
            contenders = trials[:1]
        best, best_traffic, best_score, greedy_score = trials[0], None, 0.0, 0.0
        for trial in contenders:
            if trial.plan.tokens_per_s <= (greedy_score if not trial.by_solver else best_score):
                continue  # A score never exceeds the speed, so this one need not be priced.
            traffic = self._traffic(trial)
            score = self._score(trial, traffic)
            greedy_score = greedy_score if trial.by_solver else max(greedy_score, score)
            if score > best_score:
                best, best_traffic, best_score = trial, traffic, score
        rivals = (t.plan for t in trials if t.candidate != best.candidate)
        solved = greedy_score and any(trial.by_solver for trial in trials)
        gain = best_score / greedy_score - 1 if solved else None
        return PlacementChoice(self._gangs(best), best.plan, next(rivals, None), best_traffic, gain)

    def _trials(self, option: Option, free: ChipSet) -> Iterator[_Trial]:
        placements: dict[tuple[int, ...], list[tuple[_Gangs, bool]]] = {}
        # Studying chips is the slow part, and layouts often come to have the same ones.
        studied: list[tuple[_Gangs, list[Ranks]]] = []
        for candidate in option.candidates:
            if candidate.group_sizes not in placements:
                placements[candidate.group_sizes] = self._placements(
                    option, free, candidate.group_sizes
                )
            for ranks, by_solver in placements[candidate.group_sizes]:
                sides = next((sides for same, sides in studied if same == ranks), None)
                if sides is None:
                    studied.append((ranks, sides := self._sides(option, ranks)))
                evaluation = evaluate(self.workload, candidate, sides)
                yield _Trial(option, candidate, ranks, by_solver, sides, evaluation)

    def _placements(
        self, option: Option, free: ChipSet, group_sizes: tuple[int, ...]
    ) -> list[tuple[_Gangs, bool]]:
        """The greedy placement and, unless that is provably best, the solver's."""
        greedy, solved = [], []
        for (name, want), group_size in zip(option.wants, group_sizes, strict=True):
            pool, inside = self._pool(name), self.placer.inventory.within(name, free)
            shapes = (
                (want.tighter(group_size), want) if self.placer.policy == "predicted" else (want,)
            )
            for shape in shapes:
                if gangs := place_gangs(pool, inside, shape, option.gangs, self.placer.strategy):
                    break
            assert gangs is not None
            greedy.append(gangs)
            solved.append(self._improved(pool, inside, shape, gangs))
        if all(ours is theirs for ours, theirs in zip(solved, greedy, strict=True)):
            return [(tuple(greedy), False)]
        return [(tuple(greedy), False), (tuple(solved), True)]

    def _improved(
        self, pool: Pool, free: ChipSet, want: ChipRequest, gangs: list[list[int]]
    ) -> list[list[int]]:
        """`gangs`, with each that spans domains placed again by CP-SAT."""
        spanning = [i for i, ranks in enumerate(gangs) if _domains(pool, ranks) > 1]
        if not spanning or pool.system.fabric.slice_sizes or self.placer.policy != "predicted":
            return gangs
        from myriad_modelbuilder.scheduler.placement.domain_selection import solve_spanning

        gangs = list(gangs)
        for index in spanning[:8]:
            others = union(set_of(ranks) for i, ranks in enumerate(gangs) if i != index)
            room, loads = FreeChips(pool, free & ~others), self._uplink_loads[pool.name]
            gangs[index] = solve_spanning(room, want, loads, gangs[index]) or gangs[index]
        return gangs

    def _sides(self, option: Option, ranks: _Gangs) -> list[Ranks]:
        """Of several gangs, the most scattered one speaks for the job."""
        return [
            Ranks(pool, max(gangs, key=partial(_domains, pool)) if gangs[1:] else gangs[0])
            for pool, gangs in zip(map(self._pool, option.pools), ranks, strict=True)
        ]

    def _traffic(self, trial: _Trial) -> Traffic | None:
        loads = trial.evaluation.uplink_bytes_per_s
        if trial.plan.tpot_ms is not None or not any(loads.values()):
            return None
        slowed = (
            step_s_on(
                self.workload, trial.candidate, [it.with_uplink_share(share) for it in trial.sides]
            )
            for share in _UPLINK_SHARES_TIMED
        )
        return Traffic(
            loads=tuple((pool, pod, load) for (pool, pod), load in loads.items() if load),
            slowdowns=tuple(max(step_s / trial.plan.step_s, 1.0) for step_s in slowed),
        )

    def _score(self, trial: _Trial, traffic: Traffic | None) -> float:
        """Tokens a second among its neighbours, marked down for what it costs other jobs."""
        chips = sum(count for _, count in trial.option.amounts)
        slowdown, cost_chips = 1.0, _WHOLE_DOMAIN_WORTH * min(self._chips_broken(trial), 2 * chips)
        if traffic:
            # A newcomer changes nothing in the pods that it stays out of.
            met: dict[int, list[tuple[str, int, float]]] = defaultdict(list)
            for pool, pod, _ in traffic.loads:
                for job, load in self._users.get((pool, pod), ()):
                    met[job].append((pool, pod, load))
            others = {
                job: Traffic(tuple(met[job]), ()) for job in self.neighbours.traffic if job in met
            }
            shares = shares_of({**others, _NEWCOMER: traffic}, self.placer.inventory.pools)
            slowdown = traffic.slowdown(shares[_NEWCOMER])
            for job in others:
                its, before = self.neighbours.traffic[job], self._shares[job]
                lost = 1 / its.slowdown(before) - 1 / its.slowdown(min(shares[job], before))
                cost_chips += max(lost, 0.0) * self.neighbours.chips[job]
        return trial.plan.tokens_per_s / slowdown / (1 + cost_chips / chips)

    def _chips_broken(self, trial: _Trial) -> int:
        """Chips in the domains that were wholly free, and would no longer be."""
        free = next(free for option, free in self.offers if option is trial.option)
        broken = 0
        for name, gangs in zip(trial.option.pools, trial.ranks, strict=True):
            pool, before = self._pool(name), self.placer.inventory.within(name, free)
            after = before ^ union(map(set_of, gangs))
            size = pool.system.chips_per_domain
            lost = whole_blocks(before, size, pool.chips) ^ whole_blocks(after, size, pool.chips)
            broken += lost.bit_count() * size
        return broken

    def _gangs(self, trial: _Trial) -> tuple[Gang, ...]:
        pools = [self._pool(name) for name in trial.option.pools]
        return tuple(tuple(map(Share.of, pools, gang)) for gang in zip(*trial.ranks, strict=True))

    def _pool(self, name: str) -> Pool:
        return self.placer.inventory.pools[name]

    @cached_property
    def _shares(self) -> dict[int, float]:
        return shares_of(self.neighbours.traffic, self.placer.inventory.pools)

    @cached_property
    def _users(self) -> dict[tuple[str, int], list[tuple[int, float]]]:
        """By pool and pod: the jobs that use its uplink, and their loads."""
        users = defaultdict(list)
        for job, traffic in self.neighbours.traffic.items():
            for pool, pod, bytes_per_s in traffic.loads:
                users[pool, pod].append((job, bytes_per_s))
        return users

    @cached_property
    def _uplink_loads(self) -> dict[str, dict[int, float]]:
        loads: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for traffic in self.neighbours.traffic.values():
            for pool, pod, bytes_per_s in traffic.loads:
                if pod < self._pool(pool).pods:
                    loads[pool][pod] += bytes_per_s / self._pool(pool).uplink_bytes_per_s[pod]
        return loads


def _domains(pool: Pool, ranks: list[int]) -> int:
    return len(
        {chip // pool.system.chips_per_domain for chip in ranks[:: pool.system.chips_per_tray]}
    )
