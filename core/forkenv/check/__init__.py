"""`integrate check`. `runner` watches a child process, in which `checks` work on a `Lab`."""
