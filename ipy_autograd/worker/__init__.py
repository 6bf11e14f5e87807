"""The process in which copies of the user's cells are run."""
