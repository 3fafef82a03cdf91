"""Deployed apps: their specs, their versions and their runs."""


def cut_off_notice(cause: str) -> str:
    """What a run's or a step's `cut_off` means, for people."""
    by = "its length limit" if cause == "length" else "its provider's content filter"
    return f"Cut off: the model's reply was ended by {by}, so this may be incomplete."
