"""The files around the one being checked: roots, and what imports mean. Needs no libcst."""
