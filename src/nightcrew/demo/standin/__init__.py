"""A strict local stand-in for GitHub. Start at `server.StandIn`."""
