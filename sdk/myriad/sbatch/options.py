"""The options that `sbatch` and `srun` share, and their values. Each error is a `ValueError`."""

import math
import re
from collections.abc import Mapping, Sequence


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WITH_VALUE = _words(
    """account acctg-freq array batch bb bbf begin chdir cluster-constraint clusters comment
    constraint container container-image core-spec cores-per-socket cpu-bind cpu-freq cpus-per-gpu
    cpus-per-task deadline delay-boot dependency distribution error exclude export export-file
    extra-node-info gid gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres
    gres-flags het-group hint input job-name jobid kill-on-invalid-dep licenses mail-type mail-user
    mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus mpi network nodefile nodelist nodes
    ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode output
    partition power prefer priority profile qos relative reservation segment signal
    sockets-per-node switches thread-spec threads threads-per-core time time-min tmp
    tres-per-task uid wait-all-nodes wckey wrap"""
)
# These take a value, if at all, only as --name=value.
_WITHOUT_VALUE = _words(
    """contiguous disable-status exact exclusive get-user-env hold ignore-pbs immediate
    kill-on-bad-exit label multi-prog nice no-kill no-requeue overcommit overlap oversubscribe
    parsable preserve-env propagate pty quiet reboot requeue spread-job test-only unbuffered
    use-min-nodes verbose wait"""
)
KNOWN = _WITH_VALUE | _WITHOUT_VALUE
_BY_LETTER = dict(
    pair.split("=")
    for pair in _words(
        """A=account a=array B=extra-node-info b=begin C=constraint c=cpus-per-task D=chdir
        d=dependency E=preserve-env e=error F=nodefile G=gpus H=hold I=immediate i=input J=job-name
        K=kill-on-bad-exit k=no-kill L=licenses l=label M=clusters m=distribution N=nodes n=ntasks
        O=overcommit o=output p=partition Q=quiet q=qos r=relative S=core-spec s=oversubscribe
        T=threads t=time u=unbuffered v=verbose W=wait w=nodelist X=disable-status x=exclude"""
    )
)
# What a script hands on to Slurm itself, and the job's variable that carries each.
PASSED_ON = {
    "account": "SLURM_JOB_ACCOUNT",
    "qos": "SLURM_JOB_QOS",
    "constraint": "SLURM_JOB_CONSTRAINTS",
}
_OTHER_NAMES = {
    "tasks-per-node": "ntasks-per-node",
    "workdir": "chdir",
    "cpu_bind": "cpu-bind",
    "job": "job-name",  # Not ambiguous, since only srun has --jobid.
}
_TIME = re.compile(r"(?:(\d{1,5})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?", re.ASCII)
_EXPORTED = re.compile(r"""(?:"[^"]*"|'[^']*'|[^,])+""")
_INDEXES = re.compile(r"(\d{1,9})(?:-(\d{1,9})(?::(\d{1,9}))?)?", re.ASCII)


def parse(words: Sequence[str], is_srun: bool = False) -> tuple[dict[str, str], list[str]]:
    """The options by their long names, and the words from the first that is none.

    A long option that Slurm lacks is kept as it is, since sites add their own.
    """
    options, rest = {}, list(words)
    with_value = _WITH_VALUE | {"wait"} if is_srun else _WITH_VALUE
    while rest and rest[0].startswith("-") and (word := rest.pop(0)) != "--":
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name = _in_full(name)
        elif word[1:2] in _BY_LETTER:
            name, equals, value = _BY_LETTER[word[1]], word[2:], word[2:]
            if name not in with_value and value.isalpha():  # As in -lu.
                rest.insert(0, f"-{value}")
                value = ""
        else:
            raise ValueError(f"{word[:40]!r} is not one of Slurm's options")
        if name in with_value and not equals:
            if not rest:
                raise ValueError(f"--{name} needs a value")
            value = rest.pop(0)
        options[name] = value
    return options, rest


def _in_full(name: str) -> str:
    """As getopt does, Slurm takes the start of a name if only one has it."""
    if (name := _OTHER_NAMES.get(name, name)) in KNOWN:
        return name
    fuller = [each for each in KNOWN if each.startswith(name)]
    if len(fuller) > 1:
        raise ValueError(f"--{name} is ambiguous: {' or '.join(sorted(fuller)[:6])}")
    return fuller[0] if fuller else name


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        raise ValueError(f"{text[:40]!r} should be a whole number from 1")
    return int(text)


def fewest_nodes(text: str) -> int:
    """Of `2`, or of `2-4`."""
    fewest, *most = map(count, text.split("-", 1))
    if most and most[0] < fewest:
        raise ValueError(f"{text[:40]!r} should rise, as 2-4 does")
    return fewest


def gpu_count(text: str) -> int:
    """Of `4`, or `a100:4`, or `a100:3,v100:1`."""
    counts = (each.rpartition(":")[2] for each in text.split(","))
    return sum(0 if each == "0" else count(each) for each in counts)


def gres_gpus(text: str) -> int:
    """Of `gpu`, `gpu:4` or `gpu:a100:4`, among other resources."""
    entries = (re.sub("^gres[/:]", "", each).split(":") for each in text.split(","))
    # A type may begin with a digit, as 2080ti does. 1k is a count.
    return sum(
        1 if len(entry) < 3 and re.fullmatch(r"\d*[a-zA-Z].+", entry[-1]) else gpu_count(entry[-1])
        for entry in entries
        if entry[0] == "gpu"
    )


def time_limit_s(text: str) -> int | None:
    """A bare number is minutes, `M:S` has no hours, and `D-H` has. Zero is no limit."""
    if text.lower() in ("infinite", "unlimited", "-1"):
        return None
    if not (found := _TIME.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is not a time. Write it like 90, 1:30:00 or 2-12")
    days, *parts = found.groups()
    units_s = (3600, 60, 1) if days or parts[2] else (60, 1, 0)
    total_s = sum(int(part or 0) * unit_s for part, unit_s in zip(parts, units_s, strict=True))
    return math.ceil(total_s / 60) * 60 + int(days or 0) * 86400 or None


def mebibytes(text: str) -> int:
    if not (found := re.fullmatch(r"([0-9]{1,12})(?:([KMGT])I?B?)?", text.upper())):
        raise ValueError(f"{text[:40]!r} is not a size. Write it like 4000 (in MB) or 16G")
    return -(-int(found[1]) * (1 << 10 * "KMGT".index(found[2] or "M")) // 1024)


def array_indexes(text: str, most: int) -> list[int]:
    """Of `0-15`, `0,6,16-32` or `0-15:4`, in order. What follows `%` is not read."""
    indexes: set[int] = set()
    for part in text.partition("%")[0].strip("[]").split(","):
        found = _INDEXES.fullmatch(part)
        step = int(found[3] or 1) if found else 0
        if not (found and step and (run := range(int(found[1]), int(found[2] or part) + 1, step))):
            raise ValueError(f"{part[:40]!r} is not an index, or a range such as 0-15 or 0-15:4")
        indexes.update(run[: most + 1])
        if len(indexes) > most:
            raise ValueError(f"makes more than the limit of {most:,} jobs")
    return sorted(indexes)


def array_limit(text: str) -> int | None:
    """Of `0-15%4`. Zero is no limit."""
    _, percent, limit = text.partition("%")
    return count(limit) if percent and limit != "0" else None


def plain_value(text: str) -> str:
    """One that may stand in an `#SBATCH` line of Myriad's own."""
    if not re.fullmatch(r"[A-Za-z0-9_.,:@+&|*()\[\]-]{0,256}", text):
        raise ValueError(f"{text[:40]!r} should be a name, with no spaces, quotes or $")
    return text


def exported(text: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that `--export` names singly."""
    entries = (each.partition("=") for each in _EXPORTED.findall(text))
    return {
        name: re.sub(r"^([\"'])(.*)\1$", r"\2", value) if equals else environment[name]
        for name, equals, value in entries
        if equals or (name in environment and name.upper() not in ("ALL", "NONE", "NIL"))
    }


def spread(tasks: int, nodes: int) -> list[int]:
    """The tasks on each node: evenly, with any more on the first."""
    return [tasks // nodes + (node < tasks % nodes) for node in range(nodes)]
