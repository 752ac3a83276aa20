"""What runs inside the job, and records it.

This package is copied into each run under another name. So it imports only itself (relatively), the standard library
and torch, and stays within Python 3.9.
"""
