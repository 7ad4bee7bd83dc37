"""A strict stand-in for Feldera, which has no package. See docs/feldera.md for what it proves."""
