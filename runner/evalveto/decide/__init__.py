"""From graded results to the verdict and the report. It calls nothing."""
