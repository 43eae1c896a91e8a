"""The `calculate` tool. It parses an expression and evaluates it exactly, with fractions."""

import ast
import decimal
import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from tools import Internal, ToolError, tool
from tools.i18n import N_

LONGEST = 10_000
MOST_DIGITS = 4000
PRECISION = 50
SIGNS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-"})
OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
EXACT: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "floor": math.floor,
    "ceil": math.ceil,
}
ROUNDED = {"sqrt": Decimal.sqrt, "ln": Decimal.ln, "log10": Decimal.log10, "exp": Decimal.exp}
PI = "3.14159265358979323846264338327950288419716939937510"
NOT_PLAIN = "Write plain arithmetic: no units, no % for percent, no 1,000."


@tool(
    read_only=True,
    inside=True,
    guests=True,
    untrusted=False,
    internal=Internal(example=N_("What is 2340 times 17?")),
)
def calculate(expression: str) -> str:
    """Work out an arithmetic expression exactly.

    Args:
        expression: Use plain numbers without units or separators, + - * / ^ %, pi, e, round, floor,
            ceil, abs, min, max, sqrt, ln, log10 and exp.
    """
    source = " ".join(expression.translate(SIGNS).split())
    if len(source) > LONGEST:
        raise ToolError(f"The expression is longer than {LONGEST} characters.")
    if re.search(r"%\s*[-+]", source):  # 20% - 5 would be the remainder of 20 divided by -5.
        raise ToolError(NOT_PLAIN)
    with decimal.localcontext(prec=PRECISION, Emax=MOST_DIGITS, Emin=-MOST_DIGITS) as context:
        context.clear_flags()  # Other code may have rounded in this thread.
        calculation = _Calculation(source)
        try:
            return _written(
                calculation.value(ast.parse(source, mode="eval").body), calculation.exact
            )
        except ZeroDivisionError:
            raise ToolError("That divides by zero.") from None
        except ArithmeticError:
            raise ToolError(f"That is not a real number of up to {MOST_DIGITS} digits.") from None
        # Python's parser gives up at about 2,500 operations in a row.
        except (RecursionError, MemoryError):
            raise ToolError("That is too many operations in a row. Work it out in parts.") from None
        except (SyntaxError, TypeError, ValueError):
            raise ToolError(NOT_PLAIN) from None


class _Calculation:
    """Evaluates one expression, and records whether any step had to round."""

    def __init__(self, source: str) -> None:
        self.source = source.encode()  # A node's offsets count bytes.
        self.exact = True

    def value(self, root: ast.expr) -> Fraction:
        """Evaluate the tree from the leaves up. Recursion would overflow on a long sum."""
        nodes = [root]
        for node in nodes:
            nodes += _operands(node)
        values: dict[ast.expr, Fraction] = {}
        for node in reversed(nodes):
            operands = [values.pop(operand) for operand in _operands(node)]
            values[node] = Fraction(self._apply(node, operands))
            if _digits(values[node]) > MOST_DIGITS:
                raise OverflowError
        return values[root]

    def _apply(self, node: ast.expr, operands: list[Fraction]) -> Any:
        match node:
            case ast.Constant(value=int() | float()):
                # Read from its digits, since a float cannot hold 0.1 exactly.
                literal = Decimal(self.source[node.col_offset : node.end_col_offset].decode())
                if abs(literal.adjusted()) > MOST_DIGITS:
                    raise OverflowError
                return literal
            case ast.Name(id="pi" | "e" as name):
                self.exact = False
                return Decimal(PI) if name == "pi" else Decimal(1).exp()
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
                return operands[0] * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(op=ast.Pow()):
                return self._power(*operands)
            case ast.BinOp(op=sign) if type(sign) in OPERATORS:
                return OPERATORS[type(sign)](*operands)
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._call(name, operands)
        raise SyntaxError

    def _call(self, name: str, values: list[Fraction]) -> Any:
        if name == "round":  # Halves go away from zero, as on a bill.
            number, places = values if len(values) > 1 else (*values, Fraction(0))
            # This catches a thousands separator, as in round(1,234.56).
            if places.denominator != 1:
                raise ValueError
            scale = Fraction(self._power(Fraction(10), places))
            rounded = math.floor(abs(number) * scale + Fraction(1, 2)) / scale
            return rounded if number >= 0 else -rounded
        if name in EXACT:
            return EXACT[name](*values)
        if name not in ROUNDED:
            raise ToolError(f"The functions are round, {', '.join([*EXACT, *ROUNDED])}.")
        return self._rounded(ROUNDED[name], *values)

    def _power(self, base: Fraction, exponent: Fraction) -> Any:
        if exponent.denominator == 1 and _digits(base) * abs(exponent) <= MOST_DIGITS:
            return base**exponent
        return self._rounded(operator.pow, base, exponent)

    def _rounded(self, function: Callable[..., Decimal], *values: Fraction) -> Decimal:
        context = decimal.getcontext()
        result = function(*map(_decimal, values))
        self.exact = self.exact and not context.flags[decimal.Inexact]
        return result


def _operands(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.UnaryOp():
            return [node.operand]
        case ast.BinOp():
            return [node.left, node.right]
        case ast.Call():
            return node.args
    return []


def _digits(number: Fraction) -> float:
    return math.log10(max(abs(number.numerator), number.denominator))


def _decimal(number: Fraction) -> Decimal:
    return Decimal(number.numerator) / number.denominator


def _written(number: Fraction, exact: bool) -> str:
    """Format the result. One that had to be rounded begins with "about"."""
    with decimal.localcontext(prec=MOST_DIGITS + 1) as context:
        context.clear_flags()
        full = _decimal(number)
        is_short = number.denominator == 1 or _digits(number) < 100
        if exact and is_short and not context.flags[decimal.Inexact]:
            return f"{full:f}"
    fraction = f" (exactly {number})" if exact and _digits(number) < 30 else ""
    return f"about {full:.30g}{fraction}"
