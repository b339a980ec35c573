"""How two worlds are compared, and what a restore was held against."""
