"""The plugins that come with the core. They are found through entry points, like any other."""
