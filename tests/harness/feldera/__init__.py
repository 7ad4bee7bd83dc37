"""A strict stand-in for Feldera, which has no package. See docs/reference/feldera.md."""
