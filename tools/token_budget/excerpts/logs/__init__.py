"""Excerpts of logs: the step that failed, its causes, the failed tests and the verdict."""
