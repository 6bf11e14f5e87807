"""A `GradScaler` was called out of order, or found no gradients that it can unscale."""

from ipy_autograd.rules.rule import Example, Kind, Rule

SCALER_ORDER = Kind(
    name="scaler-order",
    patterns=(
        "unscale_() has already been called on this optimizer since the last update()",
        "unscale_() is being called after step()",
        "step() has already been called since the last update()",
        "Attempted … but _scale is None",
        "Attempted … but _growth_tracker is None",
        "No inf checks were recorded prior to update",
        "Closure use is not currently supported if GradScaler is enabled",
    ),
    title="The calls to a `GradScaler` are not in the order that it needs",
    explanation=(
        "A step is `scaler.scale(loss).backward()`, then at most one `scaler.unscale_(optimizer)`, "
        "then `scaler.step(optimizer)` with no closure, then `scaler.update()`. The scaler keeps "
        "its place from one cell to the next, also when a cell stops in the middle of a step."
    ),
    options=(
        "When gradients accumulate, call `unscale_`, `step` and `update` only in the round that "
        "steps.",
        "With several optimizers, step each of them, and then call `update()` once.",
        "If a cell stopped between `unscale_` or `step` and `update`, call `scaler.update()` and "
        "`optimizer.zero_grad()` before you go on.",
    ),
    false_cure="A plain `optimizer.step()` runs, but may apply gradients that are still scaled.",
)

SCALER_NO_GRADIENTS = Kind(
    name="scaler-no-gradients",
    patterns=("No inf checks were recorded for this optimizer",),
    title="No weight of this optimizer has a gradient for the `GradScaler` to check",
    explanation=(
        "Every `.grad` in the optimizer is None. Its weights are frozen or belong to an older "
        "model, the graph is cut before them, or no backward has run since `zero_grad()`."
    ),
    options=(
        "Build the optimizer from the model that is being trained.",
        "Call `scaler.scale(loss).backward()` after `zero_grad()` and before `scaler.step`.",
        "Take the scaler out and run the cell under `%%gradcheck`, which looks for the cut.",
    ),
    false_cure="Without the scaler the error goes, but the optimizer still changes no weight.",
)

SCALER_HALF_WEIGHTS = Kind(
    name="scaler-half-weights",
    patterns=(
        "Attempting to unscale FP16 gradients",
        "_amp_foreach_non_finite_check_and_unscale_…not implemented for 'BFloat16'",
    ),
    title="A `GradScaler` was given weights in half precision",
    explanation=(
        "The weights that train must be float32, and `autocast` makes the half-precision copies. "
        "These were converted, as `.half()` or a `dtype=` at loading does, and so were their "
        "gradients."
    ),
    options=(
        "Keep the weights that train in float32. Frozen ones may stay in half precision.",
        "With bfloat16, leave the scaler out: that dtype has the range of float32.",
    ),
    false_cure="Forcing `allow_fp16=True` lets small gradients round to zero once unscaled.",
)

RULE = Rule(
    kinds=(SCALER_ORDER, SCALER_NO_GRADIENTS, SCALER_HALF_WEIGHTS),
    examples=(
        Example(
            kind="scaler-order",
            faulty="""
                scaler = torch.amp.GradScaler("cpu")
                F.mse_loss(net(x), y).backward()
                scaler.step(opt)  # <-
            """,
            correct="""
                scaler = torch.amp.GradScaler("cpu")
                scaler.scale(F.mse_loss(net(x), y)).backward()
                scaler.step(opt)
                scaler.update()
            """,
        ),
    ),
)
