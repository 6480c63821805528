"""Scratch, frozen and finetune at several label budgets, on generated or real images."""
