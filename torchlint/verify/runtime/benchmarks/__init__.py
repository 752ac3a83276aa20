"""Timers that wait as they should, and may still time the wrong thing: a first call, another stream, or launches."""
