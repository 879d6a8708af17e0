# AutoAugment detection policy v3 (Zoph et al. 2019, arXiv 1906.11172) without rotation.
# Each image gets one row of [operation, probability, magnitude]. A row stays even if it is left idle,
# or the others would gain weight.
name: v3
policy:
  - [[Posterize, 0.8, 2], [TranslateX_BBox, 1.0, 8]]
  - [[BBox_Cutout, 0.2, 10], [Sharpness, 1.0, 8]]
  - []  # rotation removed
  - [[Equalize, 0.8, 10], [AutoContrast, 0.2, 10]]
  - [[SolarizeAdd, 0.2, 2], [TranslateY_BBox, 0.2, 8]]
  - [[Sharpness, 0.0, 2], [Color, 0.4, 8]]
  - [[Equalize, 1.0, 8], [TranslateY_BBox, 1.0, 8]]
  - [[Posterize, 0.6, 2]]  # rotation removed
  - [[AutoContrast, 0.6, 0]]  # rotation removed
  - [[Equalize, 0.0, 4], [Cutout, 0.8, 10]]
  - [[Brightness, 1.0, 2], [TranslateY_BBox, 1.0, 6]]
  - [[Contrast, 0.0, 2], [ShearY_BBox, 0.8, 0]]
  - [[AutoContrast, 0.8, 10], [Contrast, 0.2, 10]]
  - [[Cutout, 1.0, 10]]  # rotation removed
  - [[SolarizeAdd, 0.8, 6], [Equalize, 0.8, 8]]
