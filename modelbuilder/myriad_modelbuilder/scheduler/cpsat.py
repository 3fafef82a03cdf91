"""Running CP-SAT so that the same model always gives the same answer."""

from ortools.sat.python import cp_model


def solve(model: cp_model.CpModel, deterministic_s: float) -> cp_model.CpSolver | None:
    """The best solution found within a budget of work rather than of time, or None."""
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.random_seed = 0
    solver.parameters.max_deterministic_time = deterministic_s
    solver.parameters.catch_sigint_signal = False
    return solver if solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE) else None
