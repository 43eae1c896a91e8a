"""The operator's business database. Every query runs in a worker process of its own."""
