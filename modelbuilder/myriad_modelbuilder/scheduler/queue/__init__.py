"""When a job goes: the queue, quota, reservations and preemption."""
