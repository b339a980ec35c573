"""What any program needs: errors, files, processes, messages. It knows nothing of episodes."""
