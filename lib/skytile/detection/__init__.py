"""Detecting objects in full images with any model, and scoring and counting what was found.

`models/` turns a MODEL into a `Detector`. `inference/` slices images, runs it on an engine and
merges at seams. `prediction` and `evaluation` are the two jobs, and `yolox/` trains a model.
"""
