"""torch refuses an object array or a table."""

from __future__ import annotations

from ipy_autograd.observe import conversion
from ipy_autograd.observe.scene import Scene
from ipy_autograd.rules.fault import CHANGED_MODEL, Candidate, Fault, Reference, short
from ipy_autograd.source.calls import arguments, called

KINDS = ("tensor-conversion",)
CONVERTED = Reference("the original code with each value converted to a float on its own")


def diagnose(scene: Scene) -> Fault | None:
    site = scene.raised_at
    given = next(iter(arguments(site)), None)
    sample = given and scene.sample(given)
    if given is None or sample is None:
        return None
    if sample.kind in ("list", "tuple") and scene.sighting_at(given):
        edits = [site.replace(f"torch.stack({given.text})")]
        stack = Candidate(
            "Stack the tensors, which keeps their graph", edits, CHANGED_MODEL, numeric=True
        )
        title = f"{short(given)} is a list of tensors, which this call cannot join"
        return Fault("tensor-conversion", title, site, candidates=[stack])
    nearest_first = (
        conversion.describe(part, scene.objects.get) for part in scene.flow.feeding(given)
    )
    casts = {"ndarray": '.astype("float32")', "DataFrame": '.to_numpy(dtype="float32")'}
    casts["Series"] = casts["DataFrame"]
    candidates = []
    reference = CONVERTED
    if called(site) not in ("tensor", "as_tensor"):  # the others are not seen by a function mode
        each = (
            f"__import__('numpy').array({given.atom}.tolist(), dtype='float64').astype('float32')"
        )
        reference = Reference(CONVERTED.meaning, edits=[given.replace(each)])
    if sample.kind in casts:
        candidates.append(
            Candidate("Convert the values to floats", [given.append(casts[sample.kind])], reference)
        )
    return Fault(
        "tensor-conversion",
        f"{short(given)} is not an array of numbers, so torch cannot take it",
        site,
        candidates=candidates,
        detail=next(filter(None, nearest_first), ""),
    )
