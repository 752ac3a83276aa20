"""Finding, decoding, outlining, parsing and editing files."""
