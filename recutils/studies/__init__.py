"""Each study's protocol, and the registry of the studies."""
