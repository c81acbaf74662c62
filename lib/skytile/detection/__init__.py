"""Training YOLOX on tiles, detecting on full images, and scoring the result."""
