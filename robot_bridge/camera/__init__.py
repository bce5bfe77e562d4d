"""Cameras, videos and pictures as sources of frames. OpenCV is imported only once one is used."""
