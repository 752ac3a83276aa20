"""Count the queries and parsed lines that checking some files takes, by rule and by candidate.

The counts are the same on every machine. Work that is shared goes to the first that asks for it.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torchlint.analysis.queries import Queries
from torchlint.analysis.semantic.scopes import Scope
from torchlint.engine.checking import Engine
from torchlint.engine.selection import collect
from torchlint.engine.settings import Configuration
from torchlint.rule import Rule
from torchlint.source import tree


class Tally:
    def __init__(self) -> None:
        self.queries, self.lines, self.at_a_limit = Counter[tuple](), Counter[tuple](), Counter[tuple]()
        self._open: list[tuple[str, str]] = [("", "")]

    def install(self) -> None:
        ask, compute, parse = Queries.question, Queries._compute, tree.parse_lines

        @contextmanager
        def question(queries: Queries, subject: object) -> Iterator[None]:
            rule, candidate = self._open[-1]
            if isinstance(subject, Rule):
                rule, candidate = subject.code, queries.home.path.name
            key = rule, name_of(subject) or candidate
            self._open.append(key)
            try:
                with ask(queries, subject):
                    yield
                self.at_a_limit[key] += bool(queries.abandoned) and queries.abandoned[-1] is subject
            finally:
                self._open.pop()

        def counted(*arguments: object) -> object:
            self.queries[self._open[-1]] += 1
            return compute(*arguments)

        def parsed(lines: list[str], **options: bool) -> object:
            self.lines[self._open[-1]] += len(lines)
            return parse(lines, **options)

        Queries.question, Queries._compute, tree.parse_lines = question, counted, parsed

    def show(self, title: str, group: slice, most: int | None = None) -> None:
        columns = [Counter[tuple]() for _ in range(3)]
        for column, counts in zip(columns, (self.queries, self.lines, self.at_a_limit), strict=True):
            for key, count in counts.items():
                column[key[group]] += count
        print(f"\n{'queries':>10} {'lines':>8} {'at a limit':>10}  {title}")
        for key in sorted(columns[0] | columns[1], key=lambda each: -columns[0][each] - columns[1][each])[:most]:
            print(f"{columns[0][key]:10,} {columns[1][key]:8,} {columns[2][key]:10,}  {' '.join(key)}")


def name_of(subject: object) -> str | None:
    site = getattr(subject, "site", None) or getattr(subject, "stop", None)
    scope = subject if isinstance(subject, Scope) else getattr(site, "scope", None)
    return scope and f"{scope.module.file.path.name}: {scope.name}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+", metavar="PATH")
    parser.add_argument("--top", type=int, default=15, help="how many candidates to list")
    options = parser.parse_args()
    configuration, tally = Configuration(is_isolated=True), Tally()
    tally.install()
    Engine(configuration).run(collect(options.paths, configuration, force_exclude=False))
    tally.show("in all", slice(0))
    tally.show("by rule", slice(1))
    tally.show("by candidate", slice(2), options.top)


if __name__ == "__main__":
    main()
