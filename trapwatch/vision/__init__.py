"""From pixels to spores: image files, model folders, the runtime and tiling."""
