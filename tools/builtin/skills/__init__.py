"""Skills: the operator's written instructions, which the model reads when it needs them."""
