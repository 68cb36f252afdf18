"""Loading, measuring and compacting one conversation, once or on every turn."""
