"""Puts a fix into live objects. The kernel and the worker carry out a plan with the same code."""
