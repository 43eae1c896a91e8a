"""Runs risky or heavy functions in processes of their own. Begin with `worker.run`."""
