"""Lightning components for image classification."""
