"""Models: their cards and files, the networks and trees, and the engines that run them."""
