"""pydantic and attrs."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("pydantic pydantic_settings attrs attr"),
    record_bases=Names("pydantic.BaseModel pydantic.BaseSettings pydantic_settings.BaseSettings"),
    record_decorators=words("define"),
    field_makers=words("Field"),
    validating_methods=words("model_validate parse_obj"),
)
