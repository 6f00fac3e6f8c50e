# Farthest point sampling. `size` is the number of points in a cloud.

variants:
  block:
    template: fps/block
    space:
      THREADS: [64, 128, 256, 512, 1024]
      POINTS: [1, 2, 4, 8, 16, 32]
    # Registers for the whole cloud but not twice over.
    worth_trying: THREADS * POINTS >= size && THREADS * POINTS < 2 * max(size, 256)
  cluster:
    template: fps/cluster
    space:
      THREADS: [64, 128, 256, 512]
      POINTS: [2, 4, 8, 16, 32]
      BLOCKS: [2, 4, 8]
    worth_trying: size > 2048 && BLOCKS * THREADS * POINTS >= size && BLOCKS * THREADS * POINTS < 2 * size
  rounds:
    template: fps/rounds
    space:
      THREADS: [512, 896, 1024]
      POINTS: [1, 2, 4, 8, 9, 16]
    worth_trying: size > 2048

# The first that applies to the problem and the target.
defaults:
  - {use: block THREADS=128 POINTS=2, when: size <= 256}
  - {use: block THREADS=128 POINTS=8, when: size <= 1024}
  - {use: block THREADS=128 POINTS=16, when: size <= 2048}
  - {use: block THREADS=128 POINTS=32, when: size <= 4096}
  - {use: block THREADS=256 POINTS=16, when: size <= 4096}
  - {use: cluster THREADS=128 POINTS=8 BLOCKS=8, when: few_samples && size <= 8192}
  - {use: cluster THREADS=128 POINTS=16 BLOCKS=8, when: few_samples && size <= 16384}
  - {use: cluster THREADS=128 POINTS=32 BLOCKS=8, when: few_samples && size <= 32768}
  - {use: rounds THREADS=896 POINTS=9, when: sizeof(dtype) < 8 && size > 262144 && size <= 1048576}
  - {use: rounds THREADS=896 POINTS=2, when: sizeof(dtype) < 8}
  - {use: rounds THREADS=512 POINTS=2}
  - {use: rounds THREADS=512 POINTS=1}
  - {use: rounds THREADS=256 POINTS=1}

# What automatic tuning tries beside the default. `warm` compiles these too, so keep it short.
shortlist:
  - {use: block THREADS=256 POINTS=4, when: size > 512 && size <= 1024}
  - {use: rounds THREADS=512 POINTS=2, when: size > 2048 && size <= 65536}
