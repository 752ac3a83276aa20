import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider
from support import FIXTURES

from torchlint.source.positions import Printed

RARER_SYNTAX = """\
match (a):
    case [b, *c] | {"d": e} if f:  # why
        async def g[T](h, /, *, i: T = ...) -> None: await (j); yield f"{k!r:>{m}}" '''
'''
try: del n[1:2, ::3]
except* O as p: raise q from r
"""


def test_positions_are_libcst_s_own():
    for text in [RARER_SYNTAX, *(path.read_text("utf-8") for path in sorted(FIXTURES.glob("cuda_in_collate/*.py")))]:
        module = cst.parse_module(text)
        printed = Printed(module)
        expected = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
        assert {node: printed.range_of(node) for node in expected} == {
            node: ((at.start.line - 1, at.start.column), (at.end.line - 1, at.end.column))
            for node, at in expected.items()
        }
