"""Training YOLOX on tiles. All but `settings` need the extra `train`."""
