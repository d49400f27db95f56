"""From a scan to its lung mask and its Foerstner keypoints."""
