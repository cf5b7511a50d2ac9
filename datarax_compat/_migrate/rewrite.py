"""Carrying out the decisions on one file's syntax tree."""

from collections.abc import Sequence
from typing import Any

import libcst as cst

from datarax_compat._migrate import names
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.index import dotted
from datarax_compat._migrate.loaders import Loaders


def rewritten(module: cst.Module, decisions: Decisions, loaders: Loaders) -> str:
    return module.visit(_Rewriter(module, decisions, loaders)).code


def _statement(code: str) -> Any:
    return cst.ensure_type(cst.parse_statement(code), cst.SimpleStatementLine).body[0]


def _with_names(statement: Any, aliases: Sequence[cst.ImportAlias]) -> Any:
    """The import of only some of its names, each with its comment."""
    *others, last = aliases
    if last is statement.names[-1]:
        return statement.with_changes(names=aliases)
    comma: Any = last.comma
    if isinstance(comma.whitespace_after, cst.ParenthesizedWhitespace):
        space = comma.whitespace_after.with_changes(last_line=cst.SimpleWhitespace(""))
        comma = comma.with_changes(whitespace_after=space)
    else:
        comma = cst.MaybeSentinel.DEFAULT
    bracket = {"rpar": cst.RightParen()} if getattr(statement, "rpar", None) else {}
    return statement.with_changes(names=[*others, last.with_changes(comma=comma)], **bracket)


def _asking_for_torch(call: Any) -> cst.Call:
    """The call with `return_tensors="pt"` last, on a line of its own if the argument before it has one."""
    added: Any = cst.ensure_type(cst.parse_expression('f(return_tensors="pt")'), cst.Call).args[0]
    if not call.args:
        return call.with_changes(args=[added])
    *others, last = call.args
    if isinstance(last.value, cst.GeneratorExp) and not last.value.lpar:
        last = last.with_deep_changes(last.value, lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    has_comma = isinstance(last.comma, cst.Comma)
    after = last.comma.whitespace_after if has_comma else last.whitespace_after_arg
    space: Any = cst.SimpleWhitespace(" ")
    if isinstance(after, cst.ParenthesizedWhitespace):
        # A comment stays with the argument that it follows.
        before = [call.whitespace_before_args, *(arg.comma.whitespace_after for arg in others)]
        breaks = [each for each in before if isinstance(each, cst.ParenthesizedWhitespace)]
        space = after.with_changes(last_line=(breaks or [after])[-1].last_line)
        after = after.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=[])
    ending = {"comma": cst.Comma(whitespace_after=after)} if has_comma else {"whitespace_after_arg": after}
    last = last.with_changes(
        comma=cst.Comma(whitespace_after=space), whitespace_after_arg=cst.SimpleWhitespace("")
    )
    return call.with_changes(args=[*others, last, added.with_changes(**ending)])


def _moved_module(alias: cst.ImportAlias) -> cst.ImportAlias:
    path = dotted(alias.name)
    if alias.asname:
        return alias.with_changes(name=cst.parse_expression(names.ported(path)))
    return alias.with_changes(
        name=cst.parse_expression(names.ported(path[:1])), asname=cst.AsName(cst.Name(path[0]))
    )


class _Rewriter(cst.CSTTransformer):
    """A LibCST transformer that applies the `Decisions`."""

    def __init__(self, module: cst.Module, decisions: Decisions, loaders: Loaders) -> None:
        self._module, self._decisions, self._loaders = module, decisions, loaders.edited
        self._written: set[tuple[cst.CSTNode, str]] = set()
        """The imports so far, each with its block."""

    def leave_Name(self, original_node: Any, updated_node: Any) -> cst.BaseExpression:
        if original_node not in self._decisions.renamed:
            return updated_node
        new = cst.parse_expression(self._decisions.renamed[original_node])
        return new.with_changes(lpar=updated_node.lpar, rpar=updated_node.rpar)

    leave_Attribute = leave_Name

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        return _asking_for_torch(updated_node) if original_node in self._loaders else updated_node

    def leave_ClassDef(self, original_node: cst.ClassDef, updated_node: Any) -> cst.ClassDef:
        if original_node not in self._loaders:
            return updated_node
        block, at = updated_node.body, int(original_node.get_docstring() is not None)
        line = (cst.parse_statement if isinstance(block, cst.IndentedBlock) else _statement)(
            'return_tensors = "pt"'
        )
        return updated_node.with_deep_changes(block, body=[*block.body[:at], line, *block.body[at:]])

    def _replacements(self, old: Any, new: Any) -> list[Any]:
        decisions = self._decisions
        if not isinstance(old, cst.Import | cst.ImportFrom):
            return [new]
        aliases: Any = [old.names] if isinstance(old.names, cst.ImportStar) else old.names
        moved = [alias for alias in aliases if alias in decisions.moved]
        if not moved:
            result = [new]
        elif isinstance(old, cst.Import):
            result = [
                old.with_changes(names=[_moved_module(each) if each in moved else each for each in aliases])
            ]
        else:
            module = cst.parse_expression(names.ported(dotted(old.module)))
            kept = [alias for alias in aliases if alias not in moved]
            result = [_with_names(old, kept), _with_names(old, moved)] if kept else [old]
            result[-1] = result[-1].with_changes(module=module)
        modules = {name for alias in aliases for name in decisions.joined.get(alias, ())}
        return result + [_statement(f"import {name}") for name in sorted(modules)]

    def _body(self, old: Any, new: Any) -> list[Any]:
        return [each for pair in zip(old.body, new.body, strict=True) for each in self._replacements(*pair)]

    def leave_SimpleStatementSuite(self, original_node: Any, updated_node: Any) -> Any:
        return updated_node.with_changes(body=self._body(original_node, updated_node))

    def leave_SimpleStatementLine(self, original_node: Any, updated_node: Any) -> Any:
        body = self._body(original_node, updated_node)
        if len(original_node.body) > 1:
            return updated_node.with_changes(body=body)
        end = cst.TrailingWhitespace(newline=updated_node.trailing_whitespace.newline)
        lines = [updated_node.with_changes(body=body[:1])]
        lines += [cst.SimpleStatementLine([each], trailing_whitespace=end) for each in body[1:]]
        return cst.FlattenSentinel([line for line in lines if self._is_needed(line, original_node)])

    def _is_needed(self, line: cst.SimpleStatementLine, old: cst.SimpleStatementLine) -> bool:
        """`import torch` and `import torch.utils.data` become one line, which a run of imports needs once."""
        if not isinstance(line.body[0], cst.Import | cst.ImportFrom):
            self._written.clear()
            return True
        code, was = map(self._module.code_for_node, (line.body[0], old.body[0]))
        is_repeat = (key := (self._decisions.index.parents[old], code)) in self._written
        self._written.add(key)
        return code == was or not is_repeat or bool(line.leading_lines or line.trailing_whitespace.comment)
