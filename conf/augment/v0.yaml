# AutoAugment detection policy v0 (Zoph et al. 2019, arXiv 1906.11172) without rotation.
# Each image gets one row of [operation, probability, magnitude]. A row stays even if it is left idle,
# or the others would gain weight.
name: v0
policy:
  - [[TranslateX_BBox, 0.6, 4], [Equalize, 0.8, 10]]
  - [[TranslateY_Only_BBoxes, 0.2, 2], [Cutout, 0.8, 8]]
  - [[Sharpness, 0.0, 8], [ShearX_BBox, 0.4, 0]]
  - [[ShearY_BBox, 1.0, 2], [TranslateY_Only_BBoxes, 0.6, 6]]
  - [[Color, 1.0, 6]]  # rotation removed
