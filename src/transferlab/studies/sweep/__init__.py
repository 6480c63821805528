"""An Optuna search over settings, confirmed on fresh seeds and then on the test split."""
