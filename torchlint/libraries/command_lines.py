"""click, Typer, tyro, draccus and simple-parsing."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("click typer tyro draccus pyrallis simple_parsing"),
    option_decorators=Names("click.option"),
    option_defaults=Names("typer.Option"),
    command_decorators=words("command"),
    record_parsers=Names("tyro.cli draccus.parse pyrallis.parse simple_parsing.parse"),
)
