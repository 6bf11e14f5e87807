"""A compiled function's graph or outputs were needed after `torch.compile` had reused them."""

from ipy_autograd.rules.rule import Kind, Rule

DONATED_BUFFER = Kind(
    name="donated-buffer",
    patterns=("This backward function was compiled with non-empty donated buffers",),
    title="A compiled backward pass cannot keep its graph",
    explanation=(
        "`torch.compile` built this backward pass to overwrite the tensors that the forward pass "
        "saved, so it refuses `retain_graph=True` and `create_graph=True`."
    ),
    options=(
        "Add the losses and call `backward()` once, without `retain_graph=True`.",
        "To keep the graph, set `torch._functorch.config.donated_buffer = False`, call "
        "`torch.compiler.reset()` and run the forward pass again.",
        "For a second derivative, call the model without `torch.compile`.",
    ),
    at_raise=True,
)

CUDA_GRAPH_OUTPUT = Kind(
    name="cuda-graph-output",
    patterns=("accessing tensor output of CUDAGraphs that has been overwritten",),
    title="An output of a compiled function was used after a later call had overwritten it",
    explanation=(
        'With CUDA graphs, as in `mode="reduce-overhead"`, the calls of each step write their '
        "outputs into the memory that those of the last step had."
    ),
    options=(
        "Clone an output that must outlive its step, outside the compiled function.",
        "Or compile in the default mode.",
    ),
)

RULE = Rule(kinds=(DONATED_BUFFER, CUDA_GRAPH_OUTPUT))
