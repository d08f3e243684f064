"""What is done with a posterior: saving, prediction, scores, calibration and refits."""
