"""Files that people send. All but `tools` runs in a worker."""
