"""The tool-calling loop. It knows no platform, no wire format and no tool by name."""
