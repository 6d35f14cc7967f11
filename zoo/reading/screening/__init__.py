"""Screening of fixes: duplicated tracks, outliers and stationary collars."""
