"""What runs inside a web server."""
