"""The tool-calling loop and everything that guards it. It knows no platform and no wire format."""
