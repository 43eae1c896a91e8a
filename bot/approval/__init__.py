"""Decides whether a call may run: policy, rules, roles, cards, decisions and outcomes."""
