"""Words for people: progress, sentences, and commands to paste."""
