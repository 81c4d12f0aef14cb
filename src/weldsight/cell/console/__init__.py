"""The operator console: a web page and its HTTP and WebSocket server."""
