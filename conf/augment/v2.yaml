# AutoAugment detection policy v2 (Zoph et al. 2019, arXiv 1906.11172) without rotation.
# Each image gets one row of [operation, probability, magnitude]. A row stays even if it is left idle,
# or the others would gain weight.
name: v2
policy:
  - [[Color, 0.0, 6], [Cutout, 0.6, 8], [Sharpness, 0.4, 8]]
  - [[Sharpness, 0.4, 2]]  # rotation removed
  - [[TranslateY_BBox, 1.0, 8], [AutoContrast, 0.8, 2]]
  - [[AutoContrast, 0.4, 6], [ShearX_BBox, 0.8, 8], [Brightness, 0.0, 10]]
  - [[SolarizeAdd, 0.2, 6], [Contrast, 0.0, 10], [AutoContrast, 0.6, 0]]
  - [[Cutout, 0.2, 0], [Solarize, 0.8, 8], [Color, 1.0, 4]]
  - [[TranslateY_BBox, 0.0, 4], [Equalize, 0.6, 8], [Solarize, 0.0, 10]]
  - [[TranslateY_BBox, 0.2, 2], [ShearY_BBox, 0.8, 8]]  # rotation removed
  - [[Cutout, 0.8, 8], [Brightness, 0.8, 8], [Cutout, 0.2, 2]]
  - [[Color, 0.8, 4], [TranslateY_BBox, 1.0, 6]]  # rotation removed
  - [[BBox_Cutout, 1.0, 4], [Cutout, 0.2, 8]]  # rotation removed
  - [[Equalize, 0.6, 6], [ShearY_BBox, 0.6, 8]]  # rotation removed
  - [[Brightness, 0.8, 8], [AutoContrast, 0.4, 2], [Brightness, 0.2, 2]]
  - [[TranslateY_BBox, 0.4, 8], [Solarize, 0.4, 6], [SolarizeAdd, 0.2, 10]]
  - [[Contrast, 1.0, 10], [SolarizeAdd, 0.2, 8], [Equalize, 0.2, 4]]
