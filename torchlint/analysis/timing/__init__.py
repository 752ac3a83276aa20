"""Clock reads and CUDA events, and the intervals that timers measure."""
