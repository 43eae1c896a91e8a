"""Files that people send. All but `tools` runs in an isolated process."""
