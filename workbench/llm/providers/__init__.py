"""One module for each SDK. Each is imported on first use, off the event loop."""
