"""What the plugins decide while a client runs. Each client has a class that answers its shim's events."""
