"""The user's code: cells as typed, their syntax trees, and how they depend on each other."""
