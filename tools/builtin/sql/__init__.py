"""The operator's business database. All but `tools` runs in an isolated process."""
