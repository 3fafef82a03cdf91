"""The list of commands. Each imports what it needs when it runs, so that all start quickly."""

import typer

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
