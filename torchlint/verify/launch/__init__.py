"""Starting, supervising and stopping a job, also from a saved script. It needs only the standard library."""
