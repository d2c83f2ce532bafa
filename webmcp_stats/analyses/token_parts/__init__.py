"""`breakdown` and `explain`, which split a run's tokens into the prompt, tool responses and output."""
