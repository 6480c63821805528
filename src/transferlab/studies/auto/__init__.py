"""The best model that the time allows: probes first, and a fine-tune if that could do better."""
