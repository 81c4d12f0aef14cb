"""Registration of successive stereo pairs, and tracking of defects across them."""
