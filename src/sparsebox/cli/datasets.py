"""Commands that inspect and reshape datasets."""

import typer

app = typer.Typer()
