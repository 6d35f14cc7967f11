"""The steps of `fit` and `decode`, from the checks of the arguments to the estimate."""
