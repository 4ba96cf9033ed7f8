"""One class for each family of estimators, and the rules for their tests."""
