"""What runs a network in inference: OpenVINO on the CPU, and torch on a GPU."""
