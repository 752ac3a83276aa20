"""The shares of the ranks that train one model."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from statistics import mean

from torchlint.bad_data import OverlappingShares, SameShares
from torchlint.verify.diagnose.data import streams
from torchlint.verify.diagnose.data.evidence import Evidence
from torchlint.verify.diagnose.diagnosis import Conclusion
from torchlint.verify.runtime.data.records import Share

_FEWEST_BATCHES, _FEWEST_COMMON = 2, 16
_NOTICEABLE = 0.05
_CHOSEN_SEEDS = 1 << 32
"""torch's own are larger."""


def conclusions(evidence: Evidence) -> Iterator[Conclusion]:
    first: dict[int, int] = {}
    shares = {
        each.rank: each for each in evidence.details(Share) if first.setdefault(each.rank, each.epoch) == each.epoch
    }
    groups = {tuple(each.group) for each in shares.values() if not each.is_cut_up}
    plain = [each for each in shares.values() if not each.group]
    if len(plain) > 1 and all(_has_the_same_batches(plain[0], each, evidence) for each in plain[1:]):
        yield evidence.caveat(f"the ranks get the same batches from {evidence.name}, as only parts of one model should")
    for group in sorted(each for each in groups if len(each) > 1):
        seen = [shares[each] for each in group if each in shares]
        if len(seen) == 1:
            yield evidence.caveat(f"the shares of {evidence.name} weren't compared, as only one rank's was seen")
        elif seen and (found := _same(seen, len(group), evidence) or _overlapping(seen, len(group), evidence)):
            yield found
            return


def _same(shares: list[Share], ranks: int, evidence: Evidence) -> Conclusion | None:
    first, *others = shares
    who, fields = _named(shares), {"ranks": ranks, "is_stream": not first.head}
    if all(_has_the_same_batches(first, each, evidence) for each in others):
        count = min(len(each.batches) for each in shares)
        reason = f"{who} start with the same samples, in the same order"
        return evidence.found(SameShares, None, reason, count, is_in_order=True, **fields)
    # A seed for each rank is a way to share the data out, as with sampling with replacement.
    seeds = {each.shuffle_seed for each in shares}
    is_seeded_by_rank = len(seeds) > 1 and all(each is not None and each < _CHOSEN_SEEDS for each in seeds)
    if None in seeds or is_seeded_by_rank or first.ignores_indices or not _varying_fields(first):
        return None
    if any(each.digest is None for each in shares):
        return evidence.caveat(f"{evidence.name} has no split by rank, and its dataset couldn't be compared")
    if not _hold_the_same_data(shares):
        return None
    if all(each.is_whole and set(each.kept) == set(first.kept) for each in shares):
        reason = (
            f"{who} each load the same {first.drawn:,} samples in an epoch; a share is {-(-first.drawn // ranks):,}"
        )
        return evidence.found(SameShares, None, reason, first.drawn, is_in_order=False, **fields)
    return None


def _named(shares: list[Share]) -> str:
    *some, last = (str(each.rank) for each in shares)
    return f"ranks {', '.join(some)} and {last}"


def _hold_the_same_data(shares: list[Share]) -> bool:
    return shares[0].digest is not None and all(each.digest == shares[0].digest for each in shares)


def _varying_fields(share: Share) -> list[int]:
    columns = enumerate(zip(*share.batches, strict=False))
    return [at for at, each in columns if None not in each and 2 * len(set(each)) > max(2, len(each))]


def _has_the_same_batches(one: Share, other: Share, evidence: Evidence) -> bool:
    """Augmentation differs where the ranks' seeds do. Then one field must agree, with the indices and the dataset."""
    pairs, varying = list(zip(one.batches, other.batches, strict=False)), _varying_fields(one)
    if len(pairs) < _FEWEST_BATCHES or not varying:
        return False
    if all(own == theirs and None not in own for own, theirs in pairs):
        return True
    if not one.head:
        crews = {
            crew[0].rank: crew[0] for crew in evidence.crews if (crew[0].rank, crew[0].epoch) in _epochs(one, other)
        }
        return len(crews) == 2 and streams.is_in_the_same_order(*crews.values())
    has_same_indices = all(own == theirs for own, theirs in zip(one.head, other.head, strict=False))
    has_same_field = any(all(own[at : at + 1] == theirs[at : at + 1] for own, theirs in pairs) for at in varying)
    return has_same_indices and has_same_field and _hold_the_same_data([one, other])


def _epochs(*shares: Share) -> list[tuple[int, int]]:
    return [(each.rank, each.epoch) for each in shares]


def _overlapping(shares: list[Share], ranks: int, evidence: Evidence) -> Conclusion | None:
    first, stride = shares[0], max(each.stride for each in shares)
    is_shared_out = all(each.head and each.size == first.size and each.length < first.size for each in shares)
    if not is_shared_out or first.ignores_indices or not (first.is_split or _hold_the_same_data(shares)):
        return None
    if _is_aligned(*shares[:2]):
        return None
    kept = [[index for index in each.kept if index % stride == 0] for each in shares]
    sets = list(map(set, kept))
    common = mean(len(one & other) for one, other in combinations(sets, 2))
    if mean(len(every) - len(distinct) for every, distinct in zip(kept, sets, strict=True)) > common / 8:
        return None  # it samples with replacement
    if all(each.is_whole for each in shares) and len(shares) == ranks:
        union = len(set().union(*sets))
        unseen = min(1 - union / sum(map(len, kept)), 1 - union * stride / first.size) if common else 0
        words = f"{unseen:.0%}"
    else:
        expected = mean(one.drawn * other.drawn for one, other in combinations(shares, 2)) / first.size / stride
        if common < _FEWEST_COMMON and expected < 2 * _FEWEST_COMMON and not all(each.is_whole for each in shares):
            return evidence.caveat(f"{evidence.name} drew too few samples to tell whether the ranks' shares overlap")
        unseen = _unseen_by_chance(first, ranks) if 2 * common >= expected else 0
        words = f"about {unseen:.0%}"
    if unseen < _NOTICEABLE:
        return _reordered(shares, ranks, evidence)
    drawn = min(each.drawn for each in shares)
    reason = f"of the {drawn:,} samples that a rank draws, another draws {common * stride / drawn:.0%} too"
    return evidence.found(OverlappingShares, evidence.records[0].sampler, reason, drawn, unseen=words)


def _unseen_by_chance(share: Share, ranks: int) -> float:
    """Of the samples, if each rank takes its share of a shuffle of its own."""
    return (1 - share.length / share.size) ** ranks


def _reordered(shares: list[Share], ranks: int, evidence: Evidence) -> Conclusion | None:
    """Indices that fit together only give shares that do if every rank has its samples in one order."""
    first = shares[0]
    if all((each.orders, each.arrays) == (first.orders, first.arrays) for each in shares):
        return None
    is_reordered = first.members is not None and set(first.orders).isdisjoint(shares[1].orders)
    if not is_reordered or any(each.members != first.members for each in shares):
        return evidence.caveat(f"the ranks' datasets of {evidence.name} differ, so their shares weren't compared")
    unseen = f"about {_unseen_by_chance(first, ranks):.0%}"
    reason = f"{_named(shares)} hold the same {first.size:,} samples, each in an order of its own"
    return evidence.found(OverlappingShares, evidence.records[0].sampler, reason, first.size, unseen=unseen)


def _is_aligned(one: Share, other: Share) -> bool:
    """Repeated augmentation gives a sample to several ranks in the same step, on purpose."""
    count = min(len(one.head), len(other.head))
    return 4 * sum(one.head[at] in other.head[max(0, at - 1) : at + 2] for at in range(count)) > count
