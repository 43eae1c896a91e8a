"""A stand-in for Microsoft Graph, written from Microsoft's documents."""
