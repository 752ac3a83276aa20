"""Tables of facts about PyTorch and the libraries used with it."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())
