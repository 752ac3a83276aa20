"""What an expression can be, resolved on demand."""
