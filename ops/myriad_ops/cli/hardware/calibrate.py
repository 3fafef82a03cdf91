"""`myriad calibrate`: your own measurements in, a system file out."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from myriad.errors import InvalidInput
from myriad.files.writing import refuse_to_overwrite, replacing
from myriad.home import Home
from myriad_ops.cli.inputs import CALIBRATION_SUFFIX, Encoding, SystemFiles, system_paths
from myriad_ops.cli.output import JsonFlag, note, print_json, print_table

if TYPE_CHECKING:
    from myriad_hwsim.calibration.site.calibrating import Calibration


def calibrate(
    files: Annotated[
        list[Path],
        typer.Argument(help="Output of nccl-tests or rccl-tests, and CSV tables of step times."),
    ],
    system: Annotated[str, typer.Option(help="What was measured; see `myriad systems`.")],
    out: Annotated[
        Path | None, typer.Option(help="Write here, rather than in $MYRIAD_HOME/systems.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write nothing.")] = False,
    nic_gbps: Annotated[
        float | None, typer.Option(min=1, max=1e5, help="Each chip's NIC, if not the system's.")
    ] = None,
    op: Annotated[str | None, typer.Option(help="The collective, if a log does not show.")] = None,
    chips: Annotated[int | None, typer.Option(help="The ranks, if a log does not show.")] = None,
    chips_per_domain: Annotated[
        int | None, typer.Option(min=1, help="The logs' ranks in each scale-up domain.")
    ] = None,
    models: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="A folder with NAME.json for each model."),
    ] = None,
    system_files: SystemFiles = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Correct a system to your own measurements, and show the error before and after."""
    from myriad_hwsim.calibration.site import calibrating
    from myriad_hwsim.calibration.site.measurements import Hints, Measurements
    from myriad_hwsim.catalog import load_catalog
    from myriad_hwsim.collectives import Op

    refuse_to_overwrite(out, [*files, *(system_files or ())])
    if system_files and not (out or dry_run):
        raise InvalidInput("With --system-file, give --out: the home's files cannot rest on it.")
    paths = system_paths(system_files)
    catalog = load_catalog(paths)
    name = catalog[system].name
    if nic_gbps:
        nic = {"value": f"{nic_gbps:g} Gb/s", "source": calibrating.SOURCE}
        catalog = load_catalog([*paths, {"name": name, "nic_per_chip": nic}])
    hints = Hints(Op.parse(op) if op else None, chips, chips_per_domain, models)
    measured = Measurements(catalog[name], catalog, hints)
    for path in files:
        measured.read(path)
    result = calibrating.calibrate(measured)

    written = None if dry_run else _write(result, name, out)
    if as_json:
        found = asdict(result)
        del found["document"]
        print_json({"system": name, **found, "skipped": measured.skipped, "out": written})
    else:
        _print(result)
    for line in (
        *(f"Skipped: {why} ({n:,})." for why, n in measured.skipped.items()),
        *result.notes,
    ):
        note(line)
    if written and out:
        note(f"Wrote {written}. Name it under `systems:` in a cluster file, or with --system-file.")
    elif written:
        note(f"Wrote {written}. Commands now use it, and a server does after `cluster apply`.")


def _write(result: "Calibration", name: str, out: Path | None) -> str:
    import yaml

    if out is None:
        home = Home.from_environment()
        with suppress(OSError):  # Writing the file says why.
            home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            home.systems_folder.mkdir(exist_ok=True)
        out = home.systems_folder / f"{name}{CALIBRATION_SUFFIX}"
    with replacing(out) as file:
        file.write("# Each correction multiplies a simulated time.\n")
        for total in (stage.total for stage in result.stages):
            errors = f"{total.before:.1%} before, {total.after:.1%} after"
            file.write(f"# Mean error on {total.label} ({total.rows:,} measured): {errors}.\n")
        yaml.safe_dump(result.document, file, sort_keys=False, default_flow_style=None)
    return str(out)


def _print(result: "Calibration") -> None:
    rows = []
    for stage in result.stages:
        for each in (*stage.series, stage.total)[: 1 if len(stage.series) == 1 else None]:
            errors = (each.before, each.after, each.held_out)
            label = f"all {each.label}" if each is stage.total else each.label
            rows.append([label, each.rows, *(e if e is None else f"{e:.1%}" for e in errors)])
    print_table(
        ["measured", ">rows", ">before", ">after", ">held out"],
        rows,
        title="Mean error of the simulated times",
    )
    print("Held out: each row as predicted by a fit that never saw it.\n")
    if result.corrections:
        factors = ([name, f"× {factor:.2f}"] for name, factor in result.corrections.items())
        print_table(["correction", ">time"], factors)
