"""The calendar tools. They work on any `Calendar`, and decide who may see what."""
