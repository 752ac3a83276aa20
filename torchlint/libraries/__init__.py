"""What is known of each library and backend: one module apiece, found by `registry`. Needs no libcst."""
