"""What a user leaves with: bundles, predictions and reports. This file imports nothing."""
