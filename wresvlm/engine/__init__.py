"""The one training loop, with its checkpoints and logs. It knows no method."""
