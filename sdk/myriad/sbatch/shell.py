"""What a script gets of the shell that submits it.

`sbatch` sends every variable. A job's spec is stored, and colleagues can read its log, so only
those go that the script needs and that look like no keys. Since no guess finds every key, the
server also hides a script's `env` from colleagues.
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
    r"TOKEN(?!IZER|S)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|KEY(_?[0-9]+)?$"
    r"|(^|_)(PWD?|PASS|PAT|AUTH)$"
)
# A URL with a password or a signature, `user:password@host`, and a connection string.
_KEY_IN_TEXT = re.compile(r"://\S*[@?]|:[^\s/:]+@|(?i:password|pwd|token|secret|key) ?=")
# As in tokens and UUIDs. Paths are not searched for it, since Spack's and the hub's hold hashes.
_RANDOM_TEXT = re.compile(r"[A-Za-z0-9]{20}|(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
# Lmod and Environment Modules are shell functions. The second pattern is what they have loaded.
_LOGIN = re.compile(
    r"HOME|USER|LOGNAME|SHELL|BASH_ENV|MODULE(PATH|S).*|LMOD_.*"
    r"|BASH_FUNC_(_?module\w*|ml)(%%|\(\))"
)
_LOADED = re.compile(
    r"LOADEDMODULES|_LMFILES_|_ModuleTable\w+|__(LMOD|MODULES)_.*"
    r"|CONDA_(PREFIX|DEFAULT_ENV|SHLVL|PROMPT|BACKUP_).*"
)


def named_in(commands: str, environment: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The variables that a script reads, and the keys that it would lack."""
    names = set(re.findall(r"\$\{?([A-Za-z_]\w*)", commands)) & environment.keys()
    names = {name for name in names - _OF_THIS_MACHINE if not _NOT_SENT.fullmatch(name)}
    keys = {name for name in names if _is_key(name, environment[name])}
    lacking = [name for name in sorted(keys) if not _is_set_in(commands, name)]
    return {name: environment[name] for name in sorted(names - keys)}, lacking


def login_of(environment: Mapping[str, str], with_loaded: bool) -> dict[str, str]:
    """The user and `module` and, if `with_loaded`, the loaded modules and every path."""

    def is_sent(name: str, value: str) -> bool:
        if _LOGIN.fullmatch(name) or (with_loaded and _LOADED.fullmatch(name)):
            return not _is_named_as_key(name, value)  # Code and base64 would look like keys.
        holds_paths = any(map(_is_path, value.split(":")))
        return with_loaded and holds_paths and not _is_key(name, value)

    sendable = (each for each in sorted(environment.items()) if not _NOT_SENT.fullmatch(each[0]))
    return {name: value for name, value in sendable if is_sent(name, value)}


def packed(variables: Mapping[str, str]) -> str:
    """As one variable. Each job of an array has a copy, and Lmod's tables are long."""
    return base64.b64encode(zlib.compress(json.dumps(variables).encode())).decode()


def unpacked(text: str) -> dict[str, str]:
    return dict(json.loads(zlib.decompress(base64.b64decode(text))))


def _is_set_in(commands: str, name: str) -> bool:
    """Other than from itself, as in `export A=$A`."""
    return bool(re.search(rf"(?<![\w$-]){name}=(?![\"']?\$\{{?{name}\b)", commands))


def _is_key(name: str, value: str) -> bool:
    is_random = any(_RANDOM_TEXT.search(part) and not _is_path(part) for part in value.split(":"))
    return is_random or _is_named_as_key(name, value) or bool(_KEY_IN_TEXT.search(value))


def _is_named_as_key(name: str, value: str) -> bool:
    return bool(_KEY_NAME.search(name.upper())) and not os.path.isfile(value)  # noqa: PTH113


def _is_path(text: str) -> bool:
    """A key in base64 may begin with a slash too, so the top folder must be there."""
    top = re.match(r"/[^/]+", text)
    return bool(top and os.path.isdir(top[0]))  # noqa: PTH112
