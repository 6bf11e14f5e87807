"""torch refuses an object array, a table, or a list of tensors."""

from __future__ import annotations

from collections.abc import Iterator

from ipy_autograd.model.message import message
from ipy_autograd.rules.candidate import Candidate
from ipy_autograd.rules.fault import Advice, Fault, short
from ipy_autograd.rules.rule import Example, Kind, Rule
from ipy_autograd.source.calls import arguments
from ipy_autograd.source.site import Site
from ipy_autograd.trace import conversion
from ipy_autograd.trace.scene import Scene

CASTS = {
    "ndarray": '.astype("float32")',
    "DataFrame": '.to_numpy(dtype="float32")',
    "Series": '.to_numpy(dtype="float32")',
}
LIST_OF_TENSORS = Advice(
    explanation=message("The call reads each item of a list as one number."),
    options=(message("Join the tensors with `torch.stack` or `torch.cat`."),),
)
NOT_NUMBERS = Advice(
    explanation=message("torch takes only an array whose dtype is numeric."),
    options=(
        message('Encode or drop any text, and convert the rest with `.astype("float32")`.'),
        message("If the items are arrays themselves, join them with `np.stack`."),
    ),
    false_cure=message(
        "Passing `dtype=` to `torch.tensor` does not help: the array is refused before any cast."
    ),
)


def diagnose(scene: Scene) -> Fault | None:
    site = scene.raised_at
    given = next(iter(arguments(site)), None)
    info = given and scene.code.info(given)
    if given is None or info is None:
        return None
    if info.kind in ("list", "tuple") and scene.code.expression_at(given):
        edits = [site.replace(f"torch.stack({given.text})")]
        stack = Candidate(message("Stack them, which keeps their graph"), edits)
        title = message(
            "{code} is a list of tensors, which this call cannot join", code=short(given)
        )
        return Fault("tensor-conversion", title, site, candidates=[stack], advice=LIST_OF_TENSORS)
    nearest_first = (conversion.describe(p, scene.objects.get) for p in scene.flow.feeding(given))
    return Fault(
        "tensor-conversion",
        message("{code} is not an array of numbers, so torch cannot take it", code=short(given)),
        site,
        candidates=_converted(scene, site, given, info.kind),
        detail=next(filter(None, nearest_first), None),
        advice=NOT_NUMBERS,
    )


def _converted(scene: Scene, call: Site, given: Site, kind: str) -> Iterator[Candidate]:
    if kind in CASTS:
        yield Candidate(message("Convert the values to floats"), [given.append(CASTS[kind])])
    modules = (name for name, v in scene.namespace.items() if getattr(v, "__name__", 0) == "numpy")
    title = message("Stack the rows into one array")
    for numpy in modules:
        yield Candidate(title, [given.replace(f"{numpy}.stack({given.text})")])
    edit = call.replace(f"torch.stack([torch.as_tensor(row) for row in {given.text}])")
    yield Candidate(title, [edit])


TENSOR_CONVERSION = Kind(
    name="tensor-conversion",
    patterns=(
        "can't convert np.ndarray of type",
        "could not determine the shape of object type 'DataFrame'",
        "could not determine the shape of object type 'Series'",
        "Could not infer dtype of numpy.object_",
        "Could not infer dtype of DataFrame",
        "expected np.ndarray (got DataFrame)",
        "expected np.ndarray (got Series)",
    ),
    title="An array or a table cannot become a tensor",
    explanation=(
        "A tensor holds numbers of one dtype. An array of strings or objects does not, and "
        "a DataFrame gives such an array when it has text columns or mixes booleans with "
        "numbers."
    ),
    options=(
        "Encode or drop the columns that are not numbers.",
        'Then convert explicitly: `frame.to_numpy(dtype="float32")` or `array.astype("float32")`.',
    ),
    false_cure=(
        "Passing `dtype=` to `torch.tensor` does not help: the array is refused before any cast."
    ),
)

RULE = Rule(
    kinds=(TENSOR_CONVERSION,),
    diagnose=diagnose,
    examples=(
        Example(
            kind="tensor-conversion",
            faulty='torch.tensor(np.array([1, "a"], dtype=object))  # <-',
            correct="torch.tensor(np.array([1, 2]))",
        ),
    ),
)
