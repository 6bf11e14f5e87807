"""Makes a cell fail from an event callback, whose own exceptions IPython only prints."""

from __future__ import annotations

import ast

from IPython.core.interactiveshell import ExecutionResult, InteractiveShell


class Interrupter(ast.NodeTransformer):
    """Once armed, it turns the cell that is about to run into `raise KeyboardInterrupt`."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell

    def arm(self) -> None:
        self._shell.ast_transformers = [*self._shell.ast_transformers, self]

    def disarm(self) -> None:
        if self in (transformers := self._shell.ast_transformers):
            self._shell.ast_transformers = [other for other in transformers if other is not self]

    def visit(self, node: ast.AST) -> ast.Module:
        self.disarm()
        statement = ast.Raise(ast.Name("KeyboardInterrupt", ast.Load()), None)
        return ast.fix_missing_locations(ast.Module([statement], []))


def fail_afterwards(shell: InteractiveShell, result: ExecutionResult, error: BaseException) -> None:
    """Fail a cell that has run, so that a front end drops the cells that wait behind it."""
    result.error_in_exec = error
    shell.last_execution_succeeded = False
    shell.showtraceback((type(error), error, None), exception_only=True)
