"""The servo law's own source, for exported files to carry. They then cannot drift from what we simulate."""

import ast
import inspect
import re

from robot_bridge.servo import array_law, bank, law

SCALAR_ENTRY_POINTS = ("step_servo", "step_counts", "_encoder_angle")


def array_law_source() -> str:
    """All of `array_law` after its imports, which each template has among its own."""
    source = inspect.getsource(array_law)
    last_import = [node for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)][-1]
    return "\n".join(source.splitlines()[last_import.end_lineno :]).strip()


def scalar_law_source() -> str:
    """`bank.step_servo` and all that it calls as plain Python, after the constants that they use."""
    functions: dict[str, str] = {}
    for module in (law, bank):
        source = re.sub(r"\blaw\.(?=\w)", "", inspect.getsource(module))
        for node in ast.parse(source).body:
            if isinstance(node, ast.FunctionDef):  # Its lines start after its Numba decorator.
                functions[node.name] = "\n".join(source.splitlines()[node.lineno - 1 : node.end_lineno])
    used, pending = set[str](), list(SCALAR_ENTRY_POINTS)
    while pending:
        name = pending.pop()
        if name in functions and name not in used:
            pending += [node.id for node in ast.walk(ast.parse(functions[name])) if isinstance(node, ast.Name)]
        used.add(name)
    known = vars(law) | vars(bank)
    constants = [f"{name} = {float(value)!r}" for name, value in known.items() if name in used and name.isupper()]
    prelude = "\n".join(["single = float  # Our fitter runs these stages in single precision.", *constants])
    return "\n\n\n".join([prelude, *(text for name, text in functions.items() if name in used)])


def grip_source() -> str:
    """`array_law.limit_grip` alone, after its constants."""
    constants = [f"{name} = {value!r}" for name, value in vars(array_law).items() if name.startswith("GRIP_")]
    return "\n".join(["ModuleType = Tensor = Any", *constants, "", "", inspect.getsource(array_law.limit_grip).strip()])
