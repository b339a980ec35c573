"""Reading Python calls whose arguments are literals. Nothing is run."""

from __future__ import annotations

import ast
import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from forkenv.kit import brief, suggest

Actions = list[dict[str, Any]]

_LONGEST_CODE = 200_000


def read_calls(code: str, functions: Mapping[str, Callable[..., Actions]]) -> Actions:
    """Each statement must be an import, or a call of one of `functions` by its dotted name."""
    if len(code) > _LONGEST_CODE:
        raise ValueError("the code is too long")
    try:
        with warnings.catch_warnings(action="ignore"):  # Of escapes such as "\d".
            statements = ast.parse(code.strip()).body
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"the action is not valid Python: {error}") from None
    actions: Actions = []
    for statement in statements:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            continue
        call = statement.value if isinstance(statement, ast.Expr) else None
        if not isinstance(call, ast.Call):
            raise ValueError("write only calls, with no variables, loops or conditions")
        try:
            name = ast.unparse(call.func)
            arguments = [ast.literal_eval(node) for node in call.args]
            named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        except (ValueError, TypeError, RecursionError):
            raise ValueError("arguments must be plain numbers, texts and lists") from None
        actions += apply(name, functions, arguments, named)
    return actions


def apply(
    name: Any,
    functions: Mapping[str, Callable[..., Actions]],
    arguments: list[Any],
    named: dict[str, Any],
) -> Actions:
    """What one of our `functions` makes of a model's arguments."""
    if not isinstance(name, str) or name not in functions:
        raise ValueError(f"there is no action {brief(name)}. {suggest(str(name), functions)}")
    try:
        inspect.signature(functions[name]).bind(*arguments, **named)
        return functions[name](*arguments, **named)
    except (TypeError, AttributeError, LookupError, OverflowError) as error:
        raise ValueError(f"{name} has wrong arguments: {error}") from None


def wheel(amount: float) -> int:
    """Notches. Models give small numbers as such, and large ones as pixels."""
    return round(amount) if abs(amount) <= 30 else round(amount / 100) or (1 if amount > 0 else -1)


def terminate(status: str = "success", answer: str | None = None) -> Actions:
    ending = {"type": "done", "success": status == "success"}
    return [ending if answer is None else ending | {"answer": answer}]
