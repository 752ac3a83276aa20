"""Scopes, bindings, and what reaches where."""
