"""Deciding a call: policy, rules, roles, cards, decisions and outcomes."""
