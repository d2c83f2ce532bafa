"""Group the records of a user's files into kinds, and suggest a call that loads each kind."""
