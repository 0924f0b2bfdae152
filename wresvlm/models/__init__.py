"""One class per method: a batch in, named losses out."""
