# The set abstraction layers of PointNet++, each of which samples the one before.
version: 1
problems:
  # Classification: 1024, 512, 128. Parts: 2048, 512, 128.
  - {operation: fps, few_samples: 1, size: [2048, 1024, 512]}
  # Scenes: 8192 or 4096, then 1024, 256, 64, 16.
  - {operation: fps, few_samples: 0, size: [8192, 4096]}
  - {operation: fps, few_samples: 1, size: [256, 64]}
  # As VoteNet's backbone: 40,000 or 20,000, then 2048, 1024, 512, 256.
  - {operation: fps, few_samples: 0, size: [40000, 20000, 2048]}
