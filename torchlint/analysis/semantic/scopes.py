"""Modules, classes and functions, each with an index of its own code that is built when first needed."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import libcst as cst

from torchlint.analysis.semantic.bindings import How, Index
from torchlint.source.file import Location, SourceError, SourceFile, Span, TimingMagic
from torchlint.source.lexing import has_word, without_prose
from torchlint.source.nodes import code_of, last_name
from torchlint.source.tree import Chunk, Tree

if TYPE_CHECKING:
    from torchlint.analysis.files import File

_SEARCHES_FOR_AN_INDEX = 50


class Scope:
    node: cst.CSTNode
    name: str
    parent: Scope | None
    module: ModuleScope
    _searches = 0
    is_quoted = False
    """Whether the code stands in a string, so that its nodes have no positions."""

    @cached_property
    def parsed(self) -> tuple[Chunk, cst.CSTNode]:
        """The scope's body, and the chunk that holds it."""
        raise NotImplementedError

    @cached_property
    def text(self) -> str:
        return code_of(self.body)

    @cached_property
    def code(self) -> str:
        """The body's text without comments and docstrings, to rule a scope out without parsing it."""
        return without_prose(self.text)

    @property
    def body(self) -> cst.CSTNode:
        return self.parsed[1]

    @property
    def dotted_name(self) -> str:
        if self.parent is not None:
            return f"{self.parent.dotted_name}.{self.name}"
        return ".".join(self.module.file.path.with_suffix("").parts[1:]).removesuffix(".__init__")

    @cached_property
    def index(self) -> Index:
        return Index(self.body)

    @cached_property
    def nested(self) -> dict[cst.CSTNode, Scope]:
        return {
            node: ClassScope(node, self) if isinstance(node, cst.ClassDef) else FunctionScope(node, self)
            for node in self.index.definitions
        }

    def search(self, pattern: re.Pattern[str] | Callable[[str], bool]) -> Iterator[Scope]:
        """This scope and those within it, without the definitions whose text doesn't match."""
        matches = pattern.search if isinstance(pattern, re.Pattern) else pattern
        if not self._is_screened or matches(self.code) or not self.module.file.project.use_triggers:
            yield self
            for scope in self.nested.values():
                yield from scope.search(pattern)

    def naming(self, words: Collection[str]) -> Iterator[Scope]:
        """As `search`, for the definitions whose code has one of these words."""
        self._searches += 1
        if self._searches < _SEARCHES_FOR_AN_INDEX or not self.module.file.project.use_triggers:
            yield from self.search(lambda text: any(word in text and has_word(text, word) for word in words))
        elif not self._is_screened or any(has_word(self.code, word) for word in words):
            yield self
            places = {place for word in (*words, "") for place in self._nested_by_word.get(word, ())}
            yield from (each for _, scope in sorted(places) for each in scope.naming(words))

    @cached_property
    def _nested_by_word(self) -> dict[str, list[tuple[int, Scope]]]:
        """Under the empty word, those that are always looked into."""
        found = defaultdict(list)
        for place in enumerate(self.nested.values()):
            for word in set(re.findall(r"\w+", place[1].code)) if place[1]._is_screened else [""]:
                found[word].append(place)
        return found

    @property
    def _is_screened(self) -> bool:
        return isinstance(self, FunctionScope) or (isinstance(self, ClassScope) and self.deferred is not None)

    def calls_any(self, names: Collection[str]) -> bool:
        """Whether its code, or code defined within it, calls something by one of these names."""
        return any(scope.index.calls_named(names) for scope in self.naming(names))

    def is_read_by_a_function_within(self, name: str) -> bool:
        inner = (each for each in self.naming([name]) if each is not self and isinstance(each, FunctionScope))
        return any(name in each.index.names and not each.has_local(name) for each in inner)

    def has_local(self, name: str) -> bool:
        index = self.index
        if not isinstance(self, FunctionScope) or name in index.globals or name in index.nonlocals:
            return False
        return name in self.parameters or any(each.how is not How.MOVED for each in index.bindings.get(name, ()))

    def close(self) -> None:
        """Free its tree now, without the collector."""
        for each in vars(self).get("nested", {}).values():
            each.close()
        vars(self).clear()

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        parents = self.index.parents
        while (above := parents.get(node)) is not None:
            yield above
            node = above


class ModuleScope(Scope):
    def __init__(self, file: File) -> None:
        self.file = file
        self.tree = Tree(file.source, file.outline, file.project.spare_trees.pop(file.path, None))
        self.node = self.tree.skeleton.module
        file.hold(self.tree.skeleton.text.count("\n"))
        self.name = file.path.stem
        self.parent = None
        self.module = self

    @cached_property
    def parsed(self) -> tuple[Chunk, cst.CSTNode]:
        return self.tree.skeleton, self.node

    @cached_property
    def text(self) -> str:
        return self.tree.skeleton.text

    def imported_name(self, node: cst.CSTNode) -> str:
        """The last name in `node`, as it was called before any `import ... as`."""
        name = last_name(node)
        return self._renamed.get(name, name)

    @cached_property
    def _renamed(self) -> dict[str, str]:
        return {each.alias: each.name for each in self.file.outline.imports if each.name}

    def calls_named(self, names: Collection[str]) -> Iterator[Site]:
        """The calls anywhere in the module whose callee ends in one of these names."""
        for scope in self.naming(names):
            yield from (Site(call, scope) for call in scope.index.calls_named(names))

    def global_writers(self, name: str) -> list[Scope]:
        """The functions that declare `name` global."""
        if name not in self._declared_global:
            return []
        declaring = self.search(lambda text: "global" in text and name in text)
        return [scope for scope in declaring if name in scope.index.globals and scope is not self]

    @cached_property
    def _declared_global(self) -> frozenset[str]:
        declarations = re.findall(r"global[ \t]((?:[\w \t,]|\\\n)+)", self.file.source.code)
        return frozenset(re.findall(r"\w+", " ".join(declarations)))


class _Definition(Scope):
    node: cst.FunctionDef | cst.Lambda | cst.ClassDef
    parent: Scope

    def __init__(
        self, node: cst.FunctionDef | cst.Lambda | cst.ClassDef, parent: Scope, *, is_quoted: bool = False
    ) -> None:
        self.is_quoted = is_quoted or parent.is_quoted
        self.node = node
        self.name = "<lambda>" if isinstance(node, cst.Lambda) else node.name.value
        self.parent = parent
        self.module = parent.module
        self.deferred = None if isinstance(node, cst.Lambda) else self.module.tree.deferred_body(node)

    @cached_property
    def parsed(self) -> tuple[Chunk, cst.CSTNode]:
        if self.deferred is not None:
            with contextlib.suppress(SourceError):  # the file's source has noted it
                found = self.module.tree.parse_body(
                    self.deferred, "class" if type(self.node) is cst.ClassDef else "function"
                )
                self.module.file.hold(found[0].text.count("\n"))
                return found
        return self.parent.parsed[0], self.node.body

    @cached_property
    def text(self) -> str:
        return self.module.file.source.rows(*self.deferred) if self.deferred else code_of(self.node.body)

    @cached_property
    def code(self) -> str:
        return self.module.file.source.code_rows(*self.deferred) if self.deferred else without_prose(self.text)


class ClassScope(_Definition):
    node: cst.ClassDef

    @cached_property
    def methods(self) -> dict[str, FunctionScope]:
        found: dict[str, FunctionScope] = {}
        for scope in self.nested.values():
            if isinstance(scope, FunctionScope) and not {"setter", "deleter", "overload"} & scope.decorator_names:
                found[scope.name] = scope
        return found

    def writers_of(self, name: str) -> list[FunctionScope]:
        """The methods that set or alter an attribute of `self`."""

        def find() -> list[FunctionScope]:
            possible = (each for each in self.methods.values() if each.self_name and has_word(each.code, name))
            paths = ((each, f"{each.self_name}.{name}") for each in possible)
            return [each for each, path in paths if each.index.bindings.get(path) or path in each.index.altered]

        return self.module.file.remember((self, name), find)


class FunctionScope(_Definition):
    node: cst.FunctionDef | cst.Lambda

    @cached_property
    def code_lines(self) -> int:
        return sum(not line.isspace() for line in self.code.split("\n") if line)

    @cached_property
    def positional(self) -> list[cst.Param]:
        return [*self.node.params.posonly_params, *self.node.params.params]

    @cached_property
    def parameters(self) -> dict[str, cst.Param]:
        params = self.node.params
        every = [*self.positional, params.star_arg, *params.kwonly_params, params.star_kwarg]
        return {param.name.value: param for param in every if isinstance(param, cst.Param)}

    @cached_property
    def decorator_names(self) -> frozenset[str]:
        return frozenset(self.module.imported_name(each.decorator) for each in getattr(self.node, "decorators", ()))

    @cached_property
    def owner(self) -> ClassScope | None:
        """The class whose instance, or which itself, arrives as the first parameter."""
        is_method = isinstance(self.parent, ClassScope) and "staticmethod" not in self.decorator_names
        return self.parent if isinstance(self.parent, ClassScope) and is_method and self.positional else None

    @property
    def self_name(self) -> str | None:
        return self.positional[0].name.value if self.owner else None


class Site(NamedTuple):
    """A node, and the scope whose code holds it."""

    node: cst.CSTNode
    scope: Scope

    @property
    def source(self) -> SourceFile:
        return self.scope.module.file.source

    @property
    def span(self) -> Span:
        magic = self.timing_magic
        return magic.span if magic else self.scope.parsed[0].span(self.node)

    @property
    def timing_magic(self) -> TimingMagic | None:
        """The notebook magic that this `pass` stands for."""
        magics = self.source.timing_magics if type(self.node) is cst.Pass else ()
        return next((each for each in magics if each.span.start == self.scope.parsed[0].span(self.node).start), None)

    @property
    def location(self) -> Location:
        return Location(self.source.path, self.span)

    @property
    def text(self) -> str:
        return self.source.excerpt(self.span)

    def at(self, node: cst.CSTNode) -> Site:
        return Site(node, self.scope)

    @property
    def statement(self) -> Site:
        """The innermost statement, decorator or clause that holds the node."""
        kinds = (cst.BaseSmallStatement, cst.BaseCompoundStatement, cst.Decorator)
        for node in (self.node, *self.scope.ancestors(self.node)):
            if isinstance(node, kinds):
                return self.at(node)
        return Site(self.scope.node, self.scope.parent).statement if self.scope.parent else self
