"""`forkenv serve`: the tasks of a manifest as an OpenEnv server, for trainers."""
