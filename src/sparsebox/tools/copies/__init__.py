"""Telling by their pixels whether image files show one picture. `data/copies.py` puts the steps together."""
