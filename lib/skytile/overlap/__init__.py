"""Telling from pixels whether two pictures show the same ground.

This is plain NumPy: OpenCV's wheels clash over the one name `cv2`, and training installs one.
"""
