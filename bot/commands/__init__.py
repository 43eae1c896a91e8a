"""What people say and press, whatever the platform. `router` is the way in."""
