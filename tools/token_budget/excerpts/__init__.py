"""The part of a long text that is worth reading, with line numbers and within a token budget."""
