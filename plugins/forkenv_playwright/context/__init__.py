"""What one episode has open: its tabs, documents, dialogs and downloads."""
