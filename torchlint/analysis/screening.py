"""Tests on the text of a file or of one function, which spare parsing most code. Needs no libcst."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from torchlint.analysis.semantic import hints
from torchlint.libraries.registry import known
from torchlint.libraries.tensors import CAST_METHODS, DATA_FACTORIES, SHAPE_FACTORIES, TYPED_CONSTRUCTORS
from torchlint.source.lexing import ends_of

if TYPE_CHECKING:
    from torchlint.analysis.files import File

_GAP = r"[\s\\]*"
_CONVERSION = re.compile(rf"\.{_GAP}(?:to|cuda){_GAP}\(")
_MOVES = [
    re.compile(rf"\.{_GAP}(?:{'|'.join(['to', 'cuda', 'type', 'type_as', *sorted(known.moving_methods)])})[\s\\)]*\("),
    *(re.compile(rf"{name}{_GAP}=(?!=)") for name in ("device", "map_location")),
]
_TENSOR_TYPE = re.compile(rf"Tensor\w*{_GAP}\(")
_CAST = re.compile(rf"\.{_GAP}({'|'.join(['to', *CAST_METHODS])}){_GAP}\(")
_NEXT_METHOD = re.compile(rf"(?:[\s\\)]|#[^\n]*\n)*\.{_GAP}(\w+){_GAP}\(")
_REASSIGNMENT = re.compile(rf"(?:[\s\\);]|#[^\n]*\n)*([^=\n#]+?){_GAP}=[\s\\(]*\1{_GAP}\.{_GAP}(?:to|cuda){_GAP}\(")
_BRACKET = re.compile(r"""[()]|"[^"\n]*"|'[^'\n]*'|#[^\n]*""")
_RECEIVER = re.compile(rf"((?:self\.)?\w+){_GAP}$")
_MAKERS = "|".join(sorted({*SHAPE_FACTORIES, *DATA_FACTORIES, "Tensor", "from_numpy", "stack", "cat"}))
_MADE = re.compile(rf"[ )]*(?::[^=\n]+|,[\w,. ()]+)?=(?!=)[^\n]*(?:{_MAKERS}){_GAP}\(")
_ARGUMENT = re.compile(rf"{_GAP}\({_GAP}(?:data *= *)?(\[|\w+)")
_LISTED = r"(?:,[\w, ]+)?[ )]*(?::[^=\n]+)?=(?:[^=\n]*,)?[\s\\(]*\["
"""What follows a name that is assigned a list, alone or in a tuple."""
_ITERATOR = re.compile(rf"iter(?:__)?{_GAP}\((?![\w.]*\.(?:values|keys|items|parameters)\()")
_POSITIONAL_SWITCH = re.compile(rf"\.{_GAP}(?:to|copy_){_GAP}\([^()]*,\s*True")
_OWN_CONVERSION = re.compile(rf"(?m)^[ \t]*(\w+) *= *\1{_GAP}\.{_GAP}(?:to|cuda){_GAP}\(")
_BARE_CONVERSION = re.compile(
    rf"(?m)(?:^|;)[ \t]*(?:\w+\.)*(\w+)\.(?:to|cuda){_GAP}\((?:[^()]|\([^()]*\))*\)[ \t]*(?:$|;)"
)
_ITEM = re.compile(rf"\.{_GAP}item\b")
_NUMBER_OF_AN_ELEMENT = [re.compile(rf"{name}{_GAP}\(\s*[\w.]+\[") for name in ("int", "float")]
_LONGEST_LOOP = 600
_LONGEST_ARGUMENTS = 2000
_ARRAY_WORDS = {
    *known.array_makers.packages,
    *(f"{name}." for name, meant in known.conventional_names.items() if meant in known.array_makers.packages),
}


def has_conversion(text: str) -> bool:
    return bool(_CONVERSION.search(text))


def may_move(text: str) -> bool:
    """Some call may put data on a device. Most code that speaks of one only asks which it is."""
    if any(each.search(text) for each in _MOVES):
        return True
    has_a_device = any(word in text for word in ("device", "map_location", "cuda"))
    return has_a_device and ("**" in text or bool(_TENSOR_TYPE.search(text)))


def _end_of_call(text: str, inside: int) -> int | None:
    depth = 1
    for token in _BRACKET.finditer(text, inside, inside + _LONGEST_ARGUMENTS):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
    return None


def _is_converted_next(text: str, inside: int, *, at_once: bool) -> bool:
    """Whether a conversion follows the call whose arguments start at `inside`, in its chain or the next statement."""
    end = _end_of_call(text, inside)
    while end is not None and (method := _NEXT_METHOD.match(text, end)):
        if method[1] in ("to", "cuda") or at_once:
            return method[1] in ("to", "cuda")
        end = _end_of_call(text, method.end())
    again = _REASSIGNMENT.match(text, end, end + _LONGEST_ARGUMENTS) if end else None
    return again is not None and text.rfind(again[1], max(0, inside - _LONGEST_ARGUMENTS), inside) >= 0


def has_chained_conversion(text: str) -> bool:
    return has_repeated_move(text) or any(
        _is_converted_next(text, each.end(), at_once=True) for each in _CONVERSION.finditer(text)
    )


def has_cast_upload(text: str) -> bool:
    """A conversion with two arguments, or one that follows a cast."""
    for call in _CAST.finditer(text) if has_conversion(text) else ():
        arguments = text[call.end() : _end_of_call(text, call.end())]
        has_dtype = call[1] == "to" and "," in arguments and "non_blocking=True" not in arguments
        if has_dtype or _is_converted_next(text, call.end(), at_once=False):
            return True
    return False


def mentions_bytes(text: str) -> bool:
    return any(word in text for word in ("uint8", "ByteTensor", ".byte", *known.byte_readers.endings))


def uploaded_host_variables(text: str) -> set[str]:
    """The variables that are given a new tensor somewhere, and that an upload reads without replacing them."""
    uploaded = set()
    for conversion in _CONVERSION.finditer(text):
        line = text[text.rfind("\n", 0, conversion.start()) + 1 : conversion.start()][-200:]
        if (name := _RECEIVER.search(line)) and line[: name.start()].strip() != f"{name[1]} =":
            uploaded.add(name[1])
    return {name for name in uploaded if any(_is_made_on_host(text, end) for end in ends_of(name, text))}


def _is_made_on_host(text: str, after_name: int) -> bool:
    made = _MADE.match(text, after_name)
    return made is not None and "device" not in text[made.start() : _end_of_call(text, made.end())]


def may_build_from_lists(text: str, file: File) -> bool:
    """A tensor is built from `.tolist()`, or from a list in a file that works with arrays."""
    whole = file.source.code
    has_arrays = any(word in whole for word in _ARRAY_WORDS)
    if not has_arrays and "tolist" not in text:
        return False
    builders = {"ensor", "asarray", *file.spellings({*DATA_FACTORIES, *TYPED_CONSTRUCTORS})} - {*TYPED_CONSTRUCTORS}
    for given in (_ARGUMENT.match(text, end) for name in builders - {"tensor"} for end in ends_of(name, text)):
        if given is None:
            continue
        arguments = text[given.start(1) : _end_of_call(text, given.start(1))]
        is_list = re.match(r"\[\s*[^\d\s\]-]", arguments) or (given[1] != "[" and re.search(given[1] + _LISTED, whole))
        if "tolist" in arguments or (has_arrays and is_list):
            return True
    return False


def may_not_block(text: str) -> bool:
    return "non_blocking" in text or bool(_POSITIONAL_SWITCH.search(text))


def has_repeated_move(text: str) -> bool:
    """One variable is given its own conversion twice."""
    moved = [each[1] for each in _OWN_CONVERSION.finditer(text)] if has_conversion(text) else []
    return len(set(moved)) < len(moved)


def has_bare_move(text: str) -> bool:
    """A conversion as a statement, other than of something that is called a model."""
    receivers = (each[1] for each in _BARE_CONVERSION.finditer(text)) if has_conversion(text) else ()
    return any(each != "self" and not hints.NETWORK.fits(each) and not hints.MODULE.fits(each) for each in receivers)


def reads_elements(text: str) -> bool:
    if "for " not in text:
        return False
    for read in _ITEM.finditer(text):
        before = text[max(0, read.start() - _LONGEST_LOOP) : read.start()].rstrip(" \t\n\\")
        around = before + text[read.end() : read.end() + _LONGEST_LOOP].partition("\n")[0]
        name = _RECEIVER.search(before[-80:])
        if before.endswith("]") or (name and f" {name[1]} in " in around):
            return True
    return any(each.search(text) for each in _NUMBER_OF_AN_ELEMENT)


def has_fresh_iterator(text: str) -> bool:
    return "next" in text and bool(_ITERATOR.search(text))


def may_train(text: str) -> bool:
    return "oader" in text or "backward" in text
