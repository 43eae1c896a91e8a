"""The command line: starting, the first run, the doctor, plugins and the audit."""
