"""Commands that score detections."""

import typer

app = typer.Typer()
