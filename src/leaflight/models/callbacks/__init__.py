"""What happens around a classifier's steps: scores, speed-ups and checks."""
