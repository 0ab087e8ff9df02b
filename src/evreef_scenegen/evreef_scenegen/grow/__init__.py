"""The code that grows the files in `assets/`. Placing corals needs none of it."""
