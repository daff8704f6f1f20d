"""Drawings and tables for people to read."""
