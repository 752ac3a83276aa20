"""Which code is a test. A file's name proves nothing: `test.py` is usually an evaluation script. Needs no libcst."""

from __future__ import annotations

from pathlib import Path

from torchlint.analysis.files import File, Project
from torchlint.libraries.registry import known
from torchlint.source.outline import Definition

_WORDS = ("test_", "Test", *known.test_decorators)


def is_test_file(file: File) -> bool:
    return file.keep("is a test file", lambda: any(_is_test(each, file) for each in file.outline.definitions))


def holds_tests(project: Project, path: Path) -> bool:
    text = project.text(path)
    return any(word in text for word in _WORDS) and (file := project.file(path)) is not None and is_test_file(file)


def is_imported_by_the_program(file: File) -> bool:
    return not all(holds_tests(file.project, each) for each in file.project.importers(file.path))


def _is_test(definition: Definition, file: File) -> bool:
    if known.test_decorators.intersection(definition.decorators):
        return True
    if definition.is_class:
        is_collected = definition.name.startswith("Test") or any("Test" in each for each in definition.bases)
        has_tests = any(each.name.startswith("test_") for each in definition.methods)
        return bool(known.test_bases.intersection(definition.bases)) or (is_collected and has_tests)
    if not definition.name.startswith("test_"):
        return False
    is_a_script = "__main__" in file.source.code or not any("test" in part for part in file.path.parts[-2:])
    if is_a_script and "assert" not in file.source.code_rows(definition.first, definition.last):
        return False  # a script's way of trying something out
    # `test_epoch(model, loader)` is a part of the program that hands it those.
    return not definition.has_parameters or not (
        file.words[definition.name] > 1 or any(file.project.importers_naming(file.path, definition.name))
    )
