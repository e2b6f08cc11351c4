"""Surface models and LiDAR points, as metres above the ground. A gap is NaN throughout."""
