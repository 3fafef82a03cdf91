"""The list of commands. Each imports what it needs when it runs, so that all start quickly."""

import typer

from myriad_ops.cli.collective import collective
from myriad_ops.cli.estimate import estimate
from myriad_ops.cli.systems import systems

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


# Without a server
app.command()(systems)
app.command()(collective)
app.command()(estimate)
