"""Arguments that several commands share."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from myriad.dates import parse_date_unix_s
from myriad.errors import InvalidInput
from myriad.home import Home
from myriad.units import parse_duration_s

if TYPE_CHECKING:
    from myriad.specs.cluster import ClusterSpec
    from myriad_hwsim import Catalog

CALIBRATION_SUFFIX = ".calibration.yaml"

Tenant = Annotated[str | None, typer.Option(help="For admins: act in this tenant.")]
SystemFiles = Annotated[
    list[Path] | None,
    typer.Option("--system-file", help="A file that adds or changes a system. May be repeated."),
]


def _use_encoding(context: typer.Context, name: str | None) -> str | None:
    from myriad.files.text import using_encoding

    context.with_resource(using_encoding(name))
    return name


# Declaring it is enough: it applies to every file that the command reads.
Encoding = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        callback=_use_encoding,
        help="That of any file which is not Unicode, such as cp1252. By default it is detected.",
    ),
]


def system_paths(files: Sequence[Path] | None = None) -> list[Path]:
    """The system files in `$MYRIAD_HOME/systems`, then `files`."""
    in_home = sorted(
        Home.from_environment().systems_folder.glob("*.y*ml"),
        # A calibration corrects a system that another file may define.
        key=lambda path: (path.name.endswith(CALIBRATION_SUFFIX), path),
    )
    return [*in_home, *(files or ())]


def system_overrides(files: Sequence[Path] | None = None) -> list[dict[str, Any]]:
    """Their content, for a cluster's spec."""
    from myriad.files.documents import read_document

    return [read_document(path).data for path in system_paths(files)]


def catalog_with(files: Sequence[Path] | None) -> "Catalog":
    from myriad_hwsim import load_catalog

    return load_catalog(system_paths(files))


def with_home_systems(spec: "ClusterSpec") -> "ClusterSpec":
    """The cluster with the home's system files, beneath those that it names itself."""
    return spec.model_copy(update={"systems": (*system_overrides(), *spec.systems)})


def read_cluster(path: Path) -> "ClusterSpec":
    """A cluster file, or stdin for `-`, checked against the hardware catalogue."""
    from myriad.files.documents import read_document
    from myriad.specs.cluster import ClusterSpec
    from myriad.specs.loading import with_system_files
    from myriad.validation import validate
    from myriad_kernel.core.inventory import build_pools

    # Only once, since it may be a pipe.
    document = read_document(Path("/dev/stdin") if path == Path("-") else path)
    fields = with_system_files(document.data, path.parent)
    spec = with_home_systems(validate(ClusterSpec, fields, document.place))
    try:
        build_pools(spec)
    except InvalidInput as error:
        pool = re.match(r"pools\[(\d+)\]", str(error))
        place = document.place(("pools", int(pool[1]))) if pool else path
        raise InvalidInput(f"{place}: {error}", error.reason) from None
    return spec


def duration_option(option: str, text: str) -> float:
    try:
        return parse_duration_s(text)
    except ValueError as error:
        raise InvalidInput(f"{option}: {error}.") from None


def date_option(option: str, text: str, *, end: bool = False) -> float:
    try:
        return parse_date_unix_s(text, end=end)
    except ValueError as error:
        raise InvalidInput(f"{option}: {error}.") from None
