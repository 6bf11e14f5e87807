"""A small fault, for the tests of how a card reaches the user."""

SETUP = "import torch\nx = torch.linspace(0.1, 0.9, 4, requires_grad=True)"
FAULT = "y = x.exp()\ny += 1\ny.sum().backward()"
FIXED = "y = x.exp()\ny = y + 1\ny.sum().backward()"
MESSAGE = "modified by an inplace operation"
CARD = "saved-modified:"
