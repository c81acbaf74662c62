"""Which pictures show the same ground, and where. Pixels decide, and metadata only proposes.

`description` reduces a picture to keypoints. `search` has `candidates` propose pairs, which
`verification` turns into the `graph`. `poses` checks the `footprints` that headers state against
that graph. Nothing here needs a dataset.

This is plain NumPy: OpenCV's wheels clash over the one name `cv2`, and training installs one.
"""
