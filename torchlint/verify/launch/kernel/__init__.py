"""What the kernel holds back: the keeper process, Landlock and seccomp."""
