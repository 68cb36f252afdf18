"""What the clients' plugins run."""
