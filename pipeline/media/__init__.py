"""Probing, resampling and decoding video with ffmpeg, and reading pictures."""
