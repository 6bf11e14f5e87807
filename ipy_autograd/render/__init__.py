"""One report, as text and as HTML."""

import importlib
import random

# Importing rich.style draws from Python's global generator, which the user may have seeded.
_state = random.getstate()
importlib.import_module("rich.style")
random.setstate(_state)
