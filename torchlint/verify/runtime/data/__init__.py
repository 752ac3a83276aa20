"""What the loaders really deliver: in each worker, each epoch and each rank. It only watches."""
