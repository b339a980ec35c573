"""Starting Chromium, keeping it across episodes, and opening each episode in it."""
