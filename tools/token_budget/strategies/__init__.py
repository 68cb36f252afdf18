"""A strategy proposes edits, and never sees a provider's field names."""
