"""Run an agent on a live site, for every condition, task, model and repeat of a study."""
