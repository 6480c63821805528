"""The machine that this runs on: its folders, processes, signals and SQLite files."""
