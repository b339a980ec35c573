"""From a manifest to a `Plan`: the task is held against its driver before anything starts."""
