"""Excerpts of text that has a structure: records, search hits, listings, diffs and notebooks."""
