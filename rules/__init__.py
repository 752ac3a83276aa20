"""The built-in rules, one to a module. The engine finds them through the `torchlint.rules` entry point."""
