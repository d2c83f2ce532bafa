"""Find, parse, survey, check and type files, and assemble their rows into tables."""
