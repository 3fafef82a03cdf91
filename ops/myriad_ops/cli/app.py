"""The list of commands. Each imports what it needs when it runs, so that all start quickly."""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

# Each command's module, by section of the help. A command is the function of its name there, or
# the group `NAME_commands`. `NAME_settings` are those of its parser.
SECTIONS = {
    "Start": {
        "demo": "demo",
        "up": "admin.up",
        "status": "admin.cluster",
        "console": "admin.console",
    },
    "Jobs": {
        "submit": "jobs.jobs",
        "run": "jobs.run",
        **dict.fromkeys(["jobs", "job", "why", "logs", "metrics"], "jobs.jobs"),
        **dict.fromkeys(["update", "requeue"], "jobs.jobs"),
        **dict.fromkeys(["wait", "cancel"], "jobs.many"),
        **dict.fromkeys(["pull", "delete"], "jobs.files"),
        **dict.fromkeys(["exec", "forward"], "jobs.sessions"),
        "observations": "jobs.observations",
    },
    "Models": {
        **dict.fromkeys(["model", "dataset"], "models.registry"),
        **dict.fromkeys(["serve", "rollback", "endpoints", "chat"], "models.serving"),
        "model-usage": "admin.usage",
        "route": "models.routes",
    },
    "Apps and agents": {"knowledge": "apps.knowledge", "app": "apps.apps"},
    "Running the cluster": {
        **dict.fromkeys(["cluster", "defrag"], "admin.cluster"),
        "usage": "admin.usage",
        **dict.fromkeys(["token", "whoami", "audit"], "admin.access"),
        "tenant": "admin.tenants",
        "secret": "admin.secrets",
        **dict.fromkeys(["cordon", "drain", "maintenance", "holds", "uncordon"], "admin.holds"),
        **dict.fromkeys(["reserve", "reservations", "unreserve"], "admin.reservations"),
        **dict.fromkeys(["backup", "restore", "migrate"], "admin.backups"),
        "join": "admin.machines",
        "leave-ray": "admin.up",
    },
    "Racks and faults": dict.fromkeys(
        ["inspect", "events", "diagnose", "fault", "repair"], "admin.health"
    ),
    "Without a server": {
        "plan": "planning.plan",
        "replay": "planning.replay",
        "compare": "planning.compare",
        "import": "planning.importing",
        "systems": "hardware.systems",
        "collective": "hardware.collective",
        "estimate": "hardware.estimate",
        "calibrate": "hardware.calibrate",
    },
}
_MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


def build_app(wanted: str = "") -> typer.Typer:
    """With the `wanted` command alone if there is one, which is quicker to load."""
    app = typer.Typer(
        cls=_InSections,
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"max_content_width": 120},
    )
    for name in [wanted] if wanted in _MODULES else _MODULES:
        module = import_module(f"myriad_ops.cli.{_MODULES[name]}")
        if group := getattr(module, f"{name}_commands", None):
            app.add_typer(group, name=name)
        else:
            settings = getattr(module, f"{name}_settings", None)
            app.command(name, context_settings=settings)(getattr(module, name.replace("-", "_")))
    return app


class _InSections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _MODULES))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (name.ljust(width), self.commands[name].get_short_help_str(100))
                        for name in names
                    ]
                )


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"myriad {version('myriad-os')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Myriad schedules clusters of AI supernodes by predicted speed."""
