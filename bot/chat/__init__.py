"""What the platforms and the core share: `Platform`, events, messages, markup and rates."""
