"""Times the variants and layouts of deconvolution layers. `scripts/tune` is the way in."""
