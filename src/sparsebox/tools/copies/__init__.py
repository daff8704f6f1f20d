"""Telling by their pixels whether image files show one picture. `find.py` puts the steps together."""
