"""One summary of a change, and its renderings."""
