"""From settings to a logged model: planning jobs, running them, and publishing a result."""
