"""The list of commands. Each imports what it needs when it runs, so that all start quickly."""

import typer

from myriad_ops.cli import demo
from myriad_ops.cli.admin import access, backups, cluster, console, health, holds, up
from myriad_ops.cli.apps import apps, knowledge
from myriad_ops.cli.hardware.calibrate import calibrate
from myriad_ops.cli.hardware.collective import collective
from myriad_ops.cli.hardware.estimate import estimate
from myriad_ops.cli.hardware.systems import systems
from myriad_ops.cli.jobs import jobs
from myriad_ops.cli.models import registry, routes, serving
from myriad_ops.cli.planning import replay
from myriad_ops.cli.planning.compare import compare
from myriad_ops.cli.planning.importing import import_jobs, import_topology
from myriad_ops.cli.planning.plan import plan

app = typer.Typer(
    help="Myriad schedules clusters of AI supernodes by predicted speed. Hardware is simulated.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _root() -> None:
    pass


def _group(name: str, description: str) -> typer.Typer:
    group = typer.Typer(help=description, no_args_is_help=True, rich_markup_mode=None)
    app.add_typer(group, name=name)
    return group


app.command()(demo.demo)
app.command()(up.up)
app.command()(cluster.status)

# Jobs
app.command()(jobs.submit)
app.command()(jobs.jobs)
app.command()(jobs.job)
app.command()(jobs.logs)
app.command()(jobs.metrics)
app.command()(jobs.why)
app.command()(jobs.update)
app.command()(jobs.cancel)

# Models
app.add_typer(registry.commands)
app.add_typer(serving.commands)
app.add_typer(routes.commands)

# Apps and agents
app.add_typer(knowledge.commands)
app.add_typer(apps.commands)

# Running the cluster
app.add_typer(console.commands)
app.add_typer(access.commands)
app.add_typer(backups.commands)
app.command()(up.leave_ray)
app.command()(cluster.defrag)
app.command()(cluster.usage)
app.command()(holds.cordon)
app.command()(holds.drain)
app.command()(holds.maintenance)
app.command()(holds.holds)
app.command()(holds.uncordon)
_cluster = _group("cluster", "Show or change pools, tenants and policy.")
_cluster.command()(cluster.show)
_cluster.command()(cluster.apply)
_cluster.command()(cluster.allow_commands)
_cluster.command()(cluster.allow_host)

# Racks and faults
app.command()(health.inspect)
app.command()(health.events)
app.command()(health.diagnose)
app.command()(health.repair)
_group("fault", "Break simulated hardware.").command()(health.inject)

# Without a server
app.command()(replay.replay)
app.command()(compare)
app.command()(systems)
app.command()(collective)
app.command()(estimate)
app.command()(plan)
app.command()(calibrate)
_import = _group("import", "Read a team's own jobs or wiring.")
_import.command("jobs")(import_jobs)
_import.command("topology")(import_topology)
