"""Commands that need a model."""

import typer

app = typer.Typer()
