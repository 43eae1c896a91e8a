"""Runs operations on SQLite and PostgreSQL: transactions, upgrades, backups and the cluster."""
