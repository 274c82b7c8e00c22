"""Parses expressions into Python syntax trees. The trees are only inspected, and never compiled or executed."""

import ast
import keyword
import re
import warnings
from collections.abc import Callable, Iterator

MAX_LENGTH = 5_000
MAX_DEPTH = 50

# Python's other keywords, such as `from` and `pass`, are valid names here. A suffix escapes them for Python's parser.
_KEYWORD_SUFFIX = "ǃ"
_ESCAPED_KEYWORDS = re.compile(rf"\b({'|'.join(set(keyword.kwlist) - {'and', 'or', 'not', 'for', 'in', 'if'})})\b")
# A hyphen within a name, as in HDDL, is replaced with a letter for the same purpose.
_HYPHEN_ESCAPE = "ǀ"
_TRANSIENT_PREFIX = "ǁ"
_HYPHENATED = re.compile(r"\b\w+(?:-+\w+)+")
_IN_AS_NAME = re.compile(r"\bin(?=\()")
_SYNTAX_HINTS = {r"&&|\|\||!(?!=)": "write and, or and not as words", r"(?<![=!<>])=(?!=)": "use == to compare"}


class ExpressionSyntaxError(ValueError):
    """The text is not a valid expression."""


def split_commas(text: str) -> Iterator[str]:
    """Yield the parts of `text` between the commas outside parentheses, without comments or line breaks."""
    text = " ".join(re.sub(r"#.*", "", text).split()) + ","
    depth = start = 0
    for delimiter in re.finditer(r"[(),]", text):
        depth += {"(": 1, ")": -1, ",": 0}[delimiter[0]]
        if delimiter[0] == "," and (depth <= 0 or delimiter.end() == len(text)):
            if part := text[start : delimiter.start()].strip():
                yield part
            start = delimiter.end()


def parse_expression(
    text: str, split_operands: Callable[[str], list[str]], is_transient: Callable[[str], bool] | None = None
) -> ast.expr:
    """Parse one expression.

    Args:
        text: The expression.
        split_operands: Splits a hyphenated word at the hyphens that are minus signs.
        is_transient: Whether a name must not reach Python's parser, which interns every name until the process ends.

    Returns:
        The syntax tree, whose names `get_name` unescapes.

    Raises:
        ExpressionSyntaxError: `text` is invalid, or exceeds `MAX_LENGTH` or `MAX_DEPTH`.
    """

    def escape_hyphens(word: re.Match[str]) -> str:
        return "-".join(operand.replace("-", _HYPHEN_ESCAPE) for operand in split_operands(word[0]))

    if len(text) > MAX_LENGTH:
        raise ExpressionSyntaxError(f"this expression is over the limit of {MAX_LENGTH:,} characters; make it a list")
    python_text = _HYPHENATED.sub(escape_hyphens, text.strip())
    python_text = _IN_AS_NAME.sub(f"in{_KEYWORD_SUFFIX}", _ESCAPED_KEYWORDS.sub(rf"\1{_KEYWORD_SUFFIX}", python_text))
    words = dict.fromkeys(filter(is_transient, re.findall(r"\w+", python_text))) if is_transient else {}
    aliases = {name: f"{_TRANSIENT_PREFIX}{index}" for index, name in enumerate(words)}
    if aliases:
        python_text = re.sub(r"\w+", lambda word: aliases.get(word[0], word[0]), python_text)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(python_text, mode="eval").body
    except (SyntaxError, ValueError) as error:
        hints = (hint for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, text))
        cause = next(hints, getattr(error, "msg", error))
        raise ExpressionSyntaxError(f"cannot read {text.strip()!r}: {cause}") from None
    except (RecursionError, MemoryError):
        tree = None
    if tree is None or (len(text) > MAX_DEPTH and is_too_deep(tree)):
        raise ExpressionSyntaxError(f"this expression is nested deeper than the limit of {MAX_DEPTH} levels")
    names = {alias: name for name, alias in aliases.items()}
    for node in ast.walk(tree) if names else ():
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return tree


def get_name(node: ast.AST) -> str | None:
    """Return the unescaped identifier of `node`, or None if it is not a name."""
    return node.id.removesuffix(_KEYWORD_SUFFIX).replace(_HYPHEN_ESCAPE, "-") if isinstance(node, ast.Name) else None


def format_node(node: ast.AST) -> str:
    """Format `node` in scenario syntax."""
    return ast.unparse(node).replace(_KEYWORD_SUFFIX, "").replace(_HYPHEN_ESCAPE, "-").strip()


def is_too_deep(tree: ast.AST) -> bool:
    """Return whether `tree` has more than `MAX_DEPTH` levels."""
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return bool(level)
