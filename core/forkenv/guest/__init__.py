"""Modules that use only the standard library, so that their source can run inside any guest."""
