# Farthest point sampling. `size` is the number of points in a cloud.

variants:
  block:
    template: fps/block
    space:
      THREADS: [64, 128, 256, 512, 1024]
      POINTS: [1, 2, 4, 8, 16, 32]
    # Registers for the whole cloud but not twice over, or else as many as there are.
    worth_trying: THREADS * POINTS >= min(size, 4096) && THREADS * POINTS < 2 * max(size, 256)

defaults:
  - {use: block THREADS=256 POINTS=4, when: size <= 1024}
  - {use: block THREADS=512 POINTS=8, when: size <= 4096}
  - {use: block THREADS=1024 POINTS=8}

shortlist:
  - {use: block THREADS=128 POINTS=8, when: size <= 1024}
  - {use: block THREADS=256 POINTS=16, when: size > 1024 && size <= 4096}
  - {use: block THREADS=512 POINTS=16, when: size > 4096}
