"""What analyses share: their declarations, the choice of runs, cells, notes, and the runs behind a row."""
