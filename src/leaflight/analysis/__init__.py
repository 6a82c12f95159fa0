"""What can be learnt of a data set without training a network."""
