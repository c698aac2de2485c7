"""The command line: one module for each command, each with ``run(settings) -> exit code``."""
