"""What runs the user's code, and what runs inside it.

This package is copied into each run and each saved snippet under another name. So it imports only itself (relatively),
the standard library and torch, and stays within Python 3.9.
"""
