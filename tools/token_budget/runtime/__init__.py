"""Settings, the workspace, files, threads and validation."""
