"""The records of a report, under the name by which programs and pickles know them."""

from ipy_autograd.model.report import (
    Finding,
    Fix,
    GradientRow,
    GraphStep,
    Location,
    Patch,
    Report,
    Setting,
    SourceEdit,
    TensorFacts,
)

__all__ = [
    "Finding",
    "Fix",
    "GradientRow",
    "GraphStep",
    "Location",
    "Patch",
    "Report",
    "Setting",
    "SourceEdit",
    "TensorFacts",
]
