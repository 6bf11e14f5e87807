"""Pillow's images. To pickle one that is not read yet would read it, and close its file."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any


def is_image(kind: type) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and issubclass(kind, module.Image)


def size(image: Any) -> int:
    width, height = vars(image).get("_size", (0, 0))
    return 4 * width * height


def is_unread(image: Any) -> bool:
    return bool(vars(image).get("tile"))


def way_to_open(image: Any) -> Any:
    """How the worker gets an unread image, or None if no file holds it."""
    name = vars(image).get("filename")
    return (open_again, (os.path.abspath(name), image.tell())) if name else None


def open_again(path: str, frame: int) -> Any:
    image = importlib.import_module("PIL.Image").open(path)
    if frame:
        image.seek(frame)
    return image
