"""One module a command. Each imports its API function late, so that `--help` stays quick."""
