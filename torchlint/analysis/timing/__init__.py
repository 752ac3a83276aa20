"""The order of clock reads, launches and waits, and the intervals that timers measure."""
