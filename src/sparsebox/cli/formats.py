"""Commands that convert between formats."""

import typer

app = typer.Typer()
