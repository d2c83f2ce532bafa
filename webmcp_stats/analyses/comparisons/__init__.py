"""The analyses that compare two arms, and the procedure that they share."""
