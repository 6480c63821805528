"""The commands that run other commands."""
