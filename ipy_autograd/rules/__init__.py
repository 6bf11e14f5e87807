"""One module a fault.

A module with `KINDS` and `diagnose(scene)` explains errors of those kinds. One with
`audit(scene)` finds faults that raise nothing. Both are found by looking in this folder.
"""
