"""What the readers of all formats share: finding files, parsing text, checking boxes and joining the results."""
