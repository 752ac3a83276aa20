"""Triton."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("triton"),
    synchronizers=Names("triton.testing.do_bench"),
    kernel_decorators=Names("triton.jit"),
)
