"""Hashes a plug-in's code for the segment keys, without the code that cannot affect a result.

Comments and layout never count. Anything else counts unless it is certain not to matter.
"""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence

from trainables.methods.catalogue import METHODS
from trainables.plugins.file_reads import PRIVATE_PREFIX
from trainables.plugins.source import name_of

_POSITION_OF_STAGES = 2
_FUNCTIONS_WITHOUT_EFFECTS = {
    *("range", "list", "tuple", "dict", "float", "int", "round"),
    *("arange", "linspace", "logspace", "geomspace", "tolist"),
    *("method", "built_in", "Setting"),
}


def whole_code(sources: Iterable[str]) -> list[str]:
    return [ast.unparse(ast.parse(text)) for text in sources]


def code_without_grids(sources: Iterable[str]) -> list[str]:
    """Return the code without the methods' stages and summaries, or the constants that hold them.

    A trial's key has the values that it takes from the grids.
    """
    trees = [ast.parse(text) for text in sources]
    removed: list[ast.AST] = []
    for tree in trees:
        for call in _declarations(tree):
            stages = call.args[_POSITION_OF_STAGES:]
            named = [each for each in call.keywords if each.arg in ("stages", "summary")]
            removed += filter(_has_no_effect, [*stages, *named])
            call.args = [each for each in call.args if each not in removed]
            call.keywords = [each for each in call.keywords if each not in removed]
    return _without_unused(trees, removed, keep=None)


def code_of_part(sources: Iterable[str], build: Callable[..., object]) -> list[str] | None:
    """Return the code without the declarations, and without what only they refer to.

    An edit to the loss therefore keeps the cached features of a backbone. Return None unless the
    code has one top-level definition of `build`, because a declaration may then configure it.
    """
    trees = [ast.parse(text) for text in sources]
    name = getattr(build, "__qualname__", None)
    definitions = [each for tree in trees for each in tree.body if _defined_by(each) == name]
    is_own = str(getattr(build, "__module__", "")).startswith(PRIVATE_PREFIX)
    if not (name and is_own and len(definitions) == 1):
        return None
    removed: list[ast.AST] = []
    for tree in trees:
        declarations = _declarations(tree)
        for statement in list(tree.body):
            is_declaration = isinstance(statement, ast.Assign) and statement.value in declarations
            is_our_import = getattr(statement, "module", None) == "tuner.plugin"
            if is_our_import or (is_declaration and _has_no_effect(statement)):
                tree.body.remove(statement)
                removed.append(statement)
    return _without_unused(trees, removed, keep=name)


def built_in_versions(sources: Iterable[str]) -> list[tuple[str, int | str]]:
    """Return the name and version of each built-in loss that the code may get from `built_in`."""
    names = {name for text in sources for name in _mentions(ast.parse(text))}
    if "built_in" not in names:
        return []
    return [(name, METHODS[name].loss.version) for name in sorted(names & METHODS.keys())]


def _declarations(tree: ast.Module) -> list[ast.Call]:
    """Return the calls of `tuner.plugin.method`, under whichever name the file imports it."""
    spellings = {"tuner.plugin.method"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            bound = {prefix + alias.name: alias.asname or alias.name for alias in node.names}
            if "tuner.plugin" in bound:
                spellings.add(f"{bound['tuner.plugin']}.method")
            if bound.keys() & {"tuner.plugin.method", "tuner.plugin.*"}:
                spellings.add(bound.get("tuner.plugin.method", "method"))
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in calls if ast.unparse(call.func) in spellings]


def _without_unused(
    trees: Sequence[ast.Module], removed: Iterable[ast.AST], keep: str | None
) -> list[str]:
    """Return the code without the top-level definitions that only removed code mentions."""
    candidates = {name for node in removed for name in _mentions(node)} - {keep}
    statements = [(tree, statement) for tree in trees for statement in tree.body]
    mentions = {statement: set(_mentions(statement)) for _, statement in statements}
    is_changing = True
    while is_changing:
        is_changing = False
        for tree, statement in statements:
            name = _defined_by(statement)
            if name not in candidates or statement not in mentions:
                continue
            if not any(name in mentions[other] for other in mentions if other is not statement):
                tree.body.remove(statement)
                candidates |= mentions.pop(statement) - {keep}
                is_changing = True
    return [ast.unparse(tree) for tree in trees]


def _defined_by(statement: ast.stmt) -> str | None:
    """Return the name that a statement defines, if it does nothing else."""
    match statement:
        case (
            ast.ClassDef(name=name, decorator_list=[])
            | ast.FunctionDef(name=name, decorator_list=[])
        ):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name if _has_no_effect(statement) else None
    return None


def _mentions(tree: ast.AST) -> Iterator[str]:
    """Yield each variable, attribute and string in the code, and each name that it imports anew."""
    for node in ast.walk(tree):
        if isinstance(node, ast.alias) and node.asname:
            yield node.name
        elif name := name_of(node):
            yield name


def _has_no_effect(tree: ast.AST) -> bool:
    """Say whether the code only computes a value."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            if ast.unparse(node.func).rpartition(".")[2] not in _FUNCTIONS_WITHOUT_EFFECTS:
                return False
        elif isinstance(node, ast.NamedExpr):
            return False
    return True
