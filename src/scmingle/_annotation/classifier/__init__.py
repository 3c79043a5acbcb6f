"""The per-cell classifier: features, discriminant, batch correction, kNN smoothing and calibration."""
