"""`--verify`: reaching flagged code, instrumenting it in memory, and measuring it in a child process."""
