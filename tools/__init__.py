"""Generators of the files that repeat what the code declares. Not part of the wheel."""
