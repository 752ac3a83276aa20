"""Making notebooks for tests."""

import json

OUTPUT = {"name": "stdout", "output_type": "stream", "text": ["é 1.50\n"]}


def notebook(*sources, language="python", **dump_options):
    """A source that starts with `md:` is a Markdown cell."""
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": [source]}
        if source.startswith("md:")
        else {
            "cell_type": "code",
            "execution_count": 1,
            "metadata": {},
            "outputs": [OUTPUT],
            "source": source.splitlines(keepends=True),
        }
        for source in sources
    ]
    metadata = {"language_info": {"name": language}}
    document = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    return (json.dumps(document, **{"indent": 1, "ensure_ascii": False, **dump_options}) + "\n").encode()


def sources_of(raw):
    return ["".join(cell["source"]) for cell in json.loads(raw)["cells"]]
