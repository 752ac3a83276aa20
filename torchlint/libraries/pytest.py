"""pytest."""

from torchlint.libraries.library import Library, words

LIBRARY = Library(
    packages=words("pytest"),
    test_decorators=words("fixture parametrize"),
    benchmark_fixtures=words("benchmark"),
)
