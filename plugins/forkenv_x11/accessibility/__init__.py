"""The desktop's accessibility tree, from AT-SPI, and the actions on its elements."""
