"""Times the variants and layouts of convolutions and deconvolutions. `scripts/tune` is the way in."""
