"""What a script gets of the shell that submits it.

`sbatch` sends every variable. A job's spec is stored, and colleagues can read it, so only those go
that the script needs and that are no keys.
"""

import base64
import json
import os
import re
import zlib
from collections.abc import Mapping

# These describe a session, a node or a job, and the script must get its own.
_NOT_SENT = re.compile(
    r"_|(OLD)?PWD|SHLVL|HOSTNAME|TMP(DIR)?|XDG_RUNTIME_DIR|(SSH|SLURMD?|SBATCH|MYRIAD|PET)_.*|TMUX"
    r"|.*VISIBLE.*|OMP_NUM_THREADS|(LOCAL_|NODE_)?RANK|WORLD_SIZE|NNODES|MASTER_(ADDR|PORT)"
)
# They name what is installed on this machine, which only Slurm's nodes share.
_OF_THIS_MACHINE = {"HOME", "PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "BASH_ENV"}
_KEY_NAME = re.compile(
    r"TOKEN(?!IZER|S)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|KEY$|(^|_)(PW|PASS|PAT)$"
)
_PASSWORD_IN_URL = re.compile(r"://[^/\s]*@")
# Lmod and Environment Modules are shell functions. The second pattern is what they have loaded.
_LOGIN = re.compile(
    r"HOME|USER|LOGNAME|SHELL|BASH_ENV|MODULE(PATH|S).*|LMOD_.*"
    r"|BASH_FUNC_(_?module\w*|ml)(%%|\(\))"
)
_LOADED = re.compile(r"LOADEDMODULES|_LMFILES_|_ModuleTable\w+|__(LMOD|MODULES)_.*|CONDA_.*")


def named_in(commands: str, environment: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The variables that a script reads, and the names of those held back as keys."""
    names = set(re.findall(r"\$\{?([A-Za-z_]\w*)", commands)) & environment.keys()
    names = {name for name in names - _OF_THIS_MACHINE if not _NOT_SENT.fullmatch(name)}
    keys = {name for name in names if _is_key(name, environment[name])}
    return {name: environment[name] for name in sorted(names - keys)}, sorted(keys)


def login_of(environment: Mapping[str, str], with_loaded: bool) -> dict[str, str]:
    """The user and `module` and, if `with_loaded`, the loaded modules and every path."""
    return {
        name: value
        for name, value in sorted(environment.items())
        if not _NOT_SENT.fullmatch(name)
        and (
            _LOGIN.fullmatch(name)
            or (with_loaded and (_LOADED.fullmatch(name) or _names_paths(value)))
        )
        and not _is_key(name, value)
    }


def packed(variables: Mapping[str, str]) -> str:
    """As one variable. Each job of an array has a copy, and Lmod's tables are long."""
    return base64.b64encode(zlib.compress(json.dumps(variables).encode())).decode()


def unpacked(text: str) -> dict[str, str]:
    return dict(json.loads(zlib.decompress(base64.b64decode(text))))


def _is_key(name: str, value: str) -> bool:
    looks_so = _KEY_NAME.search(name.upper()) and not os.path.isfile(value)  # noqa: PTH113
    return bool(looks_so or _PASSWORD_IN_URL.search(value))


def _names_paths(value: str) -> bool:
    """A key in base64 may begin with a slash too, so the top folder must be there."""
    tops = re.findall(r"(?:^|:)(/[^/:]+)", value)
    return any(map(os.path.isdir, tops))
