"""What people say and press, whatever the platform. `reception` is the way in."""
