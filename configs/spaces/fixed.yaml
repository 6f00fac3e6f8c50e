# Shared by the operations that have nothing to tune. Each names its own templates.

variants:
  fixed: {template: none}

defaults:
  - {use: fixed}
