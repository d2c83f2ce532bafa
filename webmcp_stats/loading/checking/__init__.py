"""The six checks that a user's own files give a sound experiment. `all_checks` lists them, and each has a file."""
