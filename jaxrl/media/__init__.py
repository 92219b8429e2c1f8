"""Videos and figures. Import `jaxrl.media.video` or `jaxrl.media.figures`; each loads its own."""
