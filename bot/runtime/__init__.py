"""The wiring and the process: lanes, clock, cluster, HTTP; intake, delivery and previews."""
