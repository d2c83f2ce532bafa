"""Turn paths, patterns, archives and addresses into a list of files, and keep an account of each."""
