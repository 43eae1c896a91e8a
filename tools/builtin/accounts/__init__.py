"""What the operator's accounts share: logging in, OAuth, and the DAV protocol."""
