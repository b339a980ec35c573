"""What pages can reach: the environment's own site, other hosts, logins and edited responses."""
