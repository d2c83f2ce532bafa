"""Read the files in batches, give their rows types and labels, and check and join the batches."""
