"""Answers questions about a plug-in's source code, such as which line changes a name."""

import ast
from collections.abc import Iterator, Mapping, Set
from functools import cached_property
from typing import NamedTuple

_COLLECTING_METHODS = {"append", "appendleft", "extend", "add", "update"}
_CHANGING_METHODS = {*_COLLECTING_METHODS, "insert", "pop", "popleft", "setdefault", "clear"}
_PRINTING_FUNCTIONS = {"print", "debug", "info", "warning"}
_GENERATORS = {"default_rng", "RandomState", "Random", "SystemRandom"}


class _Node(NamedTuple):
    file: str
    node: ast.AST
    ancestors: tuple[ast.AST, ...]
    """The nodes around it, innermost first."""

    @property
    def place(self) -> str:
        return f"{self.file}, line {getattr(self.node, 'lineno', 1)}"

    @property
    def function(self) -> str | None:
        """The name of the function that it is in."""
        return next((a.name for a in self.ancestors if isinstance(a, ast.FunctionDef)), None)


class PluginSource:
    """The code of a plug-in. `texts` holds the source of each file, the plug-in's own first."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts

    @cached_property
    def _nodes(self) -> list[_Node]:
        def descend(file: str, node: ast.AST, ancestors: tuple[ast.AST, ...]) -> Iterator[_Node]:
            yield _Node(file, node, ancestors)
            for child in ast.iter_child_nodes(node):
                yield from descend(file, child, (node, *ancestors))

        trees = {file: ast.parse(text) for file, text in self._texts.items()}
        return [each for file, tree in trees.items() for each in descend(file, tree, ())]

    def may_keep_state(self) -> bool:
        """Say whether any function assigns an attribute, an item or a global, or changes one.

        A built-in loss that the code uses may do so too.
        """
        if self._mentions("built_in"):
            return True
        return any(_changes_an_object(each.node) for each in self._nodes if each.function)

    def is_only_logged(self, name: str) -> bool:
        """Say whether the code only stores to this name, adds to it or prints it."""
        mentions = self._mentions(name)
        return bool(mentions) and all(_is_written(m) or _is_printed(m) for m in mentions)

    def conditional_attributes(self, classes: Set[str]) -> set[str]:
        """Return the attributes of `self` that these classes assign under an `if` in training."""
        constructors = {"__init__"} | {
            name_of(each.node.func)
            for each in self._nodes
            if each.function == "__init__" and isinstance(each.node, ast.Call)
        }
        return {
            each.node.attr
            for each in self._nodes
            if isinstance(each.node, ast.Attribute)
            and isinstance(each.node.ctx, ast.Store)
            and name_of(each.node.value) == "self"
            and each.function not in constructors
            and any(isinstance(a, ast.If) for a in each.ancestors)
            and any(isinstance(a, ast.ClassDef) and a.name in classes for a in each.ancestors)
        }

    def place_of_change(self, name: str) -> str:
        """Return the file and line that most likely changes this name during training."""
        mentions = self._mentions(name)
        in_training = [each for each in mentions if each.function not in (None, "__init__")]
        return self._first([*filter(_is_changed, in_training), *in_training, *mentions])

    def place_of_definition(self, name: str) -> str:
        """Return the file and line that first assigns this name, or defines this function."""
        functions = [each for each in self._nodes if getattr(each.node, "name", None) == name]
        return self._first([*filter(_is_written, self._mentions(name)), *functions])

    def place_of_unseeded_generator(self) -> str | None:
        for each in self._nodes:
            call = each.node
            is_generator = isinstance(call, ast.Call) and name_of(call.func) in _GENERATORS
            if is_generator and ast.unparse(call).endswith("()"):
                return each.place
        return None

    def file_names(self, suffixes: tuple[str, ...]) -> list[str]:
        """Return the strings in the code that end with one of these suffixes."""
        constants = (each.node.value for each in self._nodes if isinstance(each.node, ast.Constant))
        return [text for text in constants if isinstance(text, str) and text.endswith(suffixes)]

    def _mentions(self, name: str) -> list[_Node]:
        return [each for each in self._nodes if name_of(each.node) == name]

    def _first(self, nodes: list[_Node]) -> str:
        return nodes[0].place if nodes else next(iter(self._texts))


def name_of(node: ast.AST) -> str | None:
    """Return `x` for the variable `x`, the attribute `a.x` and the string "x"."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name
    return None


def _changes_an_object(node: ast.AST) -> bool:
    match node:
        case ast.Global() | ast.Nonlocal():
            return True
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            return True
        case ast.Call(func=function):
            name = name_of(function) or ""
            return name in {*_CHANGING_METHODS, "setattr", "next"} or name.endswith("_")
    return False


def _is_written(mention: _Node) -> bool:
    """Say whether this is `x = …`, `x += …`, `x[…] = …` or a statement like `x.append(…)`."""
    if isinstance(getattr(mention.node, "ctx", None), ast.Store):
        return True
    match mention.ancestors:
        case (ast.Subscript(value=container, ctx=ast.Store()), *_):
            return container is mention.node
        case (ast.Attribute(attr=method), ast.Call(func=function), ast.Expr(), *_):
            return function is mention.ancestors[0] and method in _COLLECTING_METHODS
    return False


def _is_changed(mention: _Node) -> bool:
    """Say whether the mention is written, or is the start of a longer target or in-place call."""
    chain = [mention.node]
    for node in mention.ancestors:
        if not isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
            break
        chain.append(node)
    return _is_written(mention) or any(map(_changes_an_object, chain))


def _is_printed(mention: _Node) -> bool:
    for node in mention.ancestors:
        match node:
            case ast.Expr(value=ast.Call(func=function)):
                return name_of(function) in _PRINTING_FUNCTIONS
    return False
