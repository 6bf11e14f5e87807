"""What the request that is being run tells about the front end that sent it."""

from __future__ import annotations

from typing import Any

from IPython.core.interactiveshell import InteractiveShell


def requested_cell_id(shell: InteractiveShell) -> str | None:
    """Returns the front end's name for the running cell. VS Code's is a URI with a path in it."""
    metadata = _metadata(shell)
    colab = metadata.get("colab")
    cell_id = colab.get("cell_id") if isinstance(colab, dict) else metadata.get("cellId")
    return cell_id if isinstance(cell_id, str) else None


def is_colab(shell: InteractiveShell) -> bool:
    return "colab" in _metadata(shell)


def can_update(shell: InteractiveShell) -> bool:
    """Returns whether someone is there to see a card fill in.

    nbclient and papermill allow no input. Colab may not show an update that a thread sends.
    """
    return _allows_input(shell) and not is_colab(shell)


def is_typing(shell: InteractiveShell) -> bool:
    """Returns whether a person enters the cells, in a notebook or at a terminal's prompt."""
    return _allows_input(shell) or hasattr(shell, "pt_app")


def _allows_input(shell: InteractiveShell) -> bool:
    return bool(getattr(getattr(shell, "kernel", None), "_allow_stdin", False))


def _metadata(shell: InteractiveShell) -> dict[str, Any]:
    request = getattr(shell, "parent_header", None) or {}
    return request.get("metadata") or {}
