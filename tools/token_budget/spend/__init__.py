"""Totals and caps: the only code that adds up money or decides to stop."""
