"""What the frozen models teach: raters, the pseudo-label bank, weather prompts and descriptions."""
