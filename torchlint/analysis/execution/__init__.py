"""The model of execution that the analyses share: what runs when, how often, and what it leaves queued on the GPU."""
