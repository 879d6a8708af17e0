"""The models that are fitted in one go: the stack, the vote and the LBP cascade."""
