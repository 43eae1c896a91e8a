"""The tools that come with Sayso. They use the same interface as plugins."""
